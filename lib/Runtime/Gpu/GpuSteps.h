// Runs the steps of a model on the GPU.

#ifndef ONNXC_GPU_STEPS_H
#define ONNXC_GPU_STEPS_H

#include "Runtime.h"

// Runs the model's steps, and leaves their work in the stream.
void run_steps_with_gpu(onnxc_context *context);

#endif
