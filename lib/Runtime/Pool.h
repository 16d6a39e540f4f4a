// The runtime's own thread pool.

#ifndef ONNXC_POOL_H
#define ONNXC_POOL_H

#include "Runtime.h"

size_t pool_bytes(int32_t threads);
// Builds a pool in `memory`. Returns NULL if a thread cannot be started.
onnxc_executor *start_pool(void *memory, int32_t threads);
void stop_pool(onnxc_executor *executor);

#endif
