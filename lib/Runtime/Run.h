// The calls that take the inputs of a run.

#ifndef ONNXC_RUN_H
#define ONNXC_RUN_H

#include "Runtime.h"

onnxc_status run(onnxc_context *context, const onnxc_value *inputs,
                 onnxc_value *outputs);
onnxc_status measure(onnxc_context *context, const onnxc_value *inputs,
                     onnxc_value *outputs, uint64_t *arena_bytes);
onnxc_status memory_needed(onnxc_context *context, const onnxc_value *inputs,
                           uint64_t *bytes);

#endif
