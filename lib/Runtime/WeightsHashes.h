// Checks external weights against their hashes.

#ifndef ONNXC_WEIGHTS_HASHES_H
#define ONNXC_WEIGHTS_HASHES_H

#include "Runtime.h"

// Fails the run unless each block that these weights touch has its hash.
// `content` is where they are in memory. Any thread may call it.
void check_blocks(onnxc_context *context, const char *content, uint64_t offset,
                  uint64_t bytes);

#endif
