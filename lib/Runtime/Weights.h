// A context's weights, embedded or external.

#ifndef ONNXC_WEIGHTS_H
#define ONNXC_WEIGHTS_H

#include "Runtime.h"

bool open_weights(onnxc_context *context);
void close_weights(onnxc_context *context);
// Comes before each step that reads these weights. If they are external and
// damaged, it fails the run.
void check_weights_range(onnxc_context *context, int64_t offset, int64_t bytes);

#endif
