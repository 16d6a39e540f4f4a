// Generates tokens with a decoder that keeps its state.

#ifndef ONNXC_GENERATE_H
#define ONNXC_GENERATE_H

#include "Runtime.h"

onnxc_status generate(onnxc_context *context, onnxc_request *requests,
                      int32_t count);

#endif
