#include "GpuMemory.h"

#include "Dynamic.h"
#include "GpuDriver.h"
#include "Message.h"

enum { VECTOR_BYTES = 16 };

bool resize_on_gpu(onnxc_context *context, block *block, uint64_t bytes) {
  gpu *gpu = context->gpu;
  uint64_t budget = context->options.cuda_memory_budget,
           needed = gpu->taken - block->bytes + bytes;
  if (bytes == block->bytes)
    return true;
  if (bytes > 0 && budget && needed > budget)
    return fail(context, ONNXC_OVER_BUDGET,
                "the run needs %d bytes on cuda, and the budget is %d", needed,
                budget);
  if (block->memory) {
    CALL(context, synchronize, gpu->stream);
    CALL(context, free, block->memory);
  }
  gpu->taken -= block->bytes;
  *block = (struct block){0};
  if (bytes > 0 && !stopped(context) &&
      CALL(context, allocate, &block->memory, bytes))
    gpu->taken += block->bytes = bytes;
  return !stopped(context);
}

void reserve_gpu_block(onnxc_context *context, int64_t index, int64_t bytes,
                       bool keeping) {
  gpu *gpu = context->gpu;
  block *old = &gpu->blocks[index], larger = {0};
  if (stopped(context) || (uint64_t)bytes <= old->bytes)
    return;
  if (!keeping) {
    resize_on_gpu(context, old, bytes);
    return;
  }
  resize_on_gpu(context, &larger,
                with_surplus(bytes, 2 * old->bytes, gpu->taken,
                             context->options.cuda_memory_budget));
  if (larger.memory && old->memory)
    CALL(context, copy, larger.memory, old->memory, old->bytes, gpu->stream);
  resize_on_gpu(context, old, 0);
  *old = larger;
}

int64_t device_of_port(const onnxc_context *context, int64_t port) {
  int32_t inputs = onnxc_program.model.input_count;
  return port < inputs ? context->inputs[port].device
                       : context->outputs[port - inputs].device;
}

void *port_on_device(onnxc_context *context, int64_t port, int64_t device,
                     void *given, void *spare) {
  bool is_aligned = device == ONNXC_CPU || (uintptr_t)given % VECTOR_BYTES == 0;
  return device_of_port(context, port) == device && is_aligned ? given : spare;
}
