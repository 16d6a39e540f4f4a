// Runs the steps of a model on the GPU.

#ifndef ONNXC_GPU_STEPS_H
#define ONNXC_GPU_STEPS_H

#include "Runtime.h"

// Gives a block on the device this size, within the budget.
bool resize_on_gpu(onnxc_context *context, block *block, uint64_t bytes);
// Runs the model's steps, and leaves their work in the stream.
void run_steps_with_gpu(onnxc_context *context);

#endif
