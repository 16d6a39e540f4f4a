// Where buffers lie on the GPU.

#ifndef ONNXC_GPU_MEMORY_H
#define ONNXC_GPU_MEMORY_H

#include "Runtime.h"

// Gives a block on the device this size, within the budget.
bool resize_on_gpu(onnxc_context *context, block *block, uint64_t bytes);
int64_t device_of_port(const onnxc_context *context, int64_t port);
// As `device.port`.
void *port_on_device(onnxc_context *context, int64_t port, int64_t device,
                     void *given, void *spare);
// As `device.reserve`.
void reserve_gpu_block(onnxc_context *context, int64_t index, int64_t bytes,
                       bool keeping);

#endif
