// The steps of a run on the GPU. All go to one stream, which the host waits for
// only where it needs a result.

#include "Gpu.h"

enum { CAPTURE_THREAD_LOCAL = 1, MAX_PARAMETERS = 512, VECTOR_BYTES = 16 };

//===--- Memory -----------------------------------------------------------===//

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

void onnxc_runtime_gpu_reserve(onnxc_context *context, int64_t index,
                               int64_t bytes, int64_t keeping) {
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

void *onnxc_runtime_gpu_block(onnxc_context *context, int64_t index) {
  return context->gpu->blocks[index].memory;
}

static int64_t device_of_port(const onnxc_context *context, int64_t port) {
  int32_t inputs = onnxc_program_model.input_count;
  return port < inputs ? context->inputs[port].device
                       : context->outputs[port - inputs].device;
}

void *onnxc_runtime_port(onnxc_context *context, int64_t port, int64_t device,
                         void *spare) {
  void *given = context->ports[port];
  bool is_aligned = device == ONNXC_CPU || (uintptr_t)given % VECTOR_BYTES == 0;
  return device_of_port(context, port) == device && is_aligned ? given : spare;
}

//===--- Graphs -----------------------------------------------------------===//

static bool replace(uint64_t *word, uint64_t value) {
  bool differs = *word != value;
  *word = value;
  return differs;
}

// The signature has all that the arguments of the kernels follow from.
void choose_mode(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program_model;
  gpu *gpu = context->gpu;
  uint64_t *word = gpu->signature;
  bool differs = replace(word++, (uintptr_t)gpu->arena.memory);
  for (int32_t i = 0; i < model->dim_count; ++i)
    differs |= replace(word++, context->dims[i]);
  for (int32_t port = 0; port < model->input_count + model->output_count;
       ++port)
    differs |= replace(
        word++, (uintptr_t)onnxc_runtime_port(context, port, ONNXC_CUDA, NULL));
  if (differs && gpu->graph) {
    CALL(context, destroy_instance, gpu->graph);
    gpu->graph = NULL;
  }
  // The default streams, whose handles are small numbers, cannot be captured.
  bool can_capture = onnxc_program_gpu->is_one_graph && !is_timed(context) &&
                     (uintptr_t)gpu->stream > 2;
  gpu->mode = differs || !can_capture ? LAUNCHING
              : gpu->graph            ? WILL_REPLAY
                                      : WILL_CAPTURE;
}

void end_capture(onnxc_context *context) {
  gpu *gpu = context->gpu;
  handle captured = NULL;
  if (gpu->mode != CAPTURING)
    return;
  gpu->mode = REPLAYED;
  if (CALL(context, end_capture, gpu->stream, &captured) && !stopped(context) &&
      CALL(context, instantiate, &gpu->graph, captured, 0))
    CALL(context, launch_graph, gpu->graph, gpu->stream);
  if (captured)
    CALL(context, destroy_graph, captured);
}

//===--- Steps ------------------------------------------------------------===//

static void finish_step(onnxc_context *context, onnxc_event *event) {
  if (is_timed(context))
    CALL(context, synchronize, context->gpu->stream);
  end_event(context, event);
}

void onnxc_runtime_dispatch(onnxc_context *context, int64_t index,
                            int64_t kernel, uint64_t *arguments, int64_t count,
                            int64_t blocks) {
  gpu *gpu = context->gpu;
  if (stopped(context) || blocks <= 0 || gpu->mode == REPLAYED)
    return;
  if (blocks > INT32_MAX || count >= MAX_PARAMETERS) {
    fail(context, ONNXC_UNSUPPORTED, "the kernel %s is too large for the GPU",
         onnxc_program_gpu->kernels[kernel].name);
    return;
  }
  if (gpu->mode == WILL_REPLAY) {
    gpu->mode = REPLAYED;
    CALL(context, launch_graph, gpu->graph, gpu->stream);
    return;
  }
  if (gpu->mode == WILL_CAPTURE) {
    if (!CALL(context, begin_capture, gpu->stream, CAPTURE_THREAD_LOCAL))
      return;
    gpu->mode = CAPTURING;
  }

  onnxc_event event = begin_event(context, index);
  void *parameters[MAX_PARAMETERS];
  parameters[0] = (void *)&gpu->arena.memory;
  for (int64_t i = 0; i < count; ++i)
    parameters[1 + i] = &arguments[i];
  const onnxc_gpu_kernel *shape = &onnxc_program_gpu->kernels[kernel];
  CALL(context, launch, gpu->residents->functions[kernel], blocks, 1, 1,
       shape->threads, 1, 1, shape->shared_bytes, gpu->stream, parameters,
       NULL);
  finish_step(context, &event);
}

void onnxc_runtime_transfer(onnxc_context *context, int64_t index, void *to,
                            int64_t to_place, const void *from,
                            int64_t from_place, int64_t bytes) {
  enum { FIRST_PORT = 2 };
  handle stream = context->gpu->stream;
  end_capture(context);
  if (stopped(context) || bytes <= 0 || to == from)
    return;
  onnxc_event event = begin_event(context, index);
  bool to_gpu = to_place < FIRST_PORT
                    ? to_place
                    : device_of_port(context, to_place - FIRST_PORT);
  bool from_gpu = from_place < FIRST_PORT
                      ? from_place
                      : device_of_port(context, from_place - FIRST_PORT);
  if (to_gpu && from_gpu)
    CALL(context, copy, to, from, bytes, stream);
  else if (to_gpu)
    CALL(context, upload, to, from, bytes, stream);
  else if (from_gpu)
    CALL(context, download, to, from, bytes, stream);
  else
    copy_bytes(to, from, bytes);
  // The host is about to read its own buffer, or to reuse it. Ports wait for
  // the run's end.
  if (to_gpu != from_gpu && (to_gpu ? from_place : to_place) < FIRST_PORT)
    CALL(context, synchronize, stream);
  finish_step(context, &event);
}
