// The steps of a run on the GPU. All go to one stream, which the host waits for
// only where it needs a result.

#include "GpuSteps.h"

#include "Dynamic.h"
#include "GpuDriver.h"
#include "Launch.h"
#include "Message.h"
#include "Steps.h"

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

static void reserve_gpu_block(onnxc_context *context, int64_t index,
                              int64_t bytes, bool keeping) {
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

static int64_t device_of_port(const onnxc_context *context, int64_t port) {
  int32_t inputs = onnxc_program.model.input_count;
  return port < inputs ? context->inputs[port].device
                       : context->outputs[port - inputs].device;
}

static void *port_on_device(onnxc_context *context, int64_t port,
                            int64_t device, void *spare) {
  void *given = context->batch.ports[port];
  bool is_aligned = device == ONNXC_CPU || (uintptr_t)given % VECTOR_BYTES == 0;
  return device_of_port(context, port) == device && is_aligned ? given : spare;
}

//===--- Graphs -----------------------------------------------------------===//

static bool replace(uint64_t *word, uint64_t value) {
  bool differs = *word != value;
  *word = value;
  return differs;
}

// Decides whether the run's kernels are launched, captured or replayed. The
// signature has all that the arguments of the kernels follow from.
static void choose_mode(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  gpu *gpu = context->gpu;
  uint64_t *word = gpu->signature;
  bool differs = replace(word++, (uintptr_t)gpu->arena.memory);
  for (int32_t i = 0; i < model->dim_count; ++i)
    differs |= replace(word++, context->batch.dims[i]);
  for (int32_t port = 0; port < model->input_count + model->output_count;
       ++port)
    differs |= replace(
        word++, (uintptr_t)port_on_device(context, port, ONNXC_CUDA, NULL));
  if (differs && gpu->graph) {
    CALL(context, destroy_instance, gpu->graph);
    gpu->graph = NULL;
  }
  // The default streams, whose handles are small numbers, cannot be captured.
  bool can_capture = onnxc_program.gpu->is_one_graph && !is_timed(context) &&
                     (uintptr_t)gpu->stream > 2;
  gpu->mode = differs || !can_capture ? LAUNCHING
              : gpu->graph            ? WILL_REPLAY
                                      : WILL_CAPTURE;
}

// Submits what has been captured, if anything has.
static void end_capture(onnxc_context *context) {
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

static void dispatch_kernel(onnxc_context *context,
                            const onnxc_dispatch_step *step,
                            uint64_t *arguments, int64_t blocks) {
  int32_t kernel = step->kernel,
          count = step->operand_count + step->symbol_count;
  gpu *gpu = context->gpu;
  if (stopped(context) || blocks <= 0 || gpu->mode == REPLAYED)
    return;
  if (blocks > INT32_MAX || count >= MAX_PARAMETERS) {
    fail(context, ONNXC_UNSUPPORTED, "the kernel %s is too large for the GPU",
         onnxc_program.gpu->kernels[kernel].name);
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

  onnxc_event event = begin_event(context, step->launch);
  void *parameters[MAX_PARAMETERS];
  parameters[0] = (void *)&gpu->arena.memory;
  for (int64_t i = 0; i < count; ++i)
    parameters[1 + i] = &arguments[i];
  const onnxc_gpu_kernel *shape = &onnxc_program.gpu->kernels[kernel];
  CALL(context, launch, gpu->residents->functions[kernel], blocks, 1, 1,
       shape->threads, 1, 1, shape->shared_bytes, gpu->stream, parameters,
       NULL);
  finish_step(context, &event);
}

static bool is_on_gpu(const onnxc_context *context,
                      const onnxc_operand *operand) {
  return (operand->storage == ONNXC_IN_PORT
              ? device_of_port(context, operand->index)
              : operand->device) == ONNXC_CUDA;
}

static void transfer_buffer(onnxc_context *context,
                            const onnxc_transfer_step *step, const void *from,
                            void *to, int64_t bytes) {
  const onnxc_operand *source = &step->operands[0],
                      *target = &step->operands[1];
  handle stream = context->gpu->stream;
  end_capture(context);
  if (stopped(context) || bytes <= 0 || to == from)
    return;
  onnxc_event event = begin_event(context, step->launch);
  bool from_gpu = is_on_gpu(context, source),
       to_gpu = is_on_gpu(context, target);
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
  if (to_gpu != from_gpu &&
      (to_gpu ? source : target)->storage != ONNXC_IN_PORT)
    CALL(context, synchronize, stream);
  finish_step(context, &event);
}

void run_steps_with_gpu(onnxc_context *context) {
  gpu *gpu = context->gpu;
  // A step adds a weight's offset among all the weights.
  uintptr_t weights =
      (uintptr_t)gpu->residents->weights - onnxc_program.gpu->weights_offset;
  device device = {
      .arena = gpu->arena.memory + RECORD_BYTES,
      .weights = (const char *)weights, // NOLINT(performance-no-int-to-ptr)
      .blocks = gpu->blocks,
      .port = port_on_device,
      .reserve = reserve_gpu_block,
      .dispatch = dispatch_kernel,
      .transfer = transfer_buffer};
  choose_mode(context);
  run_steps(context, &device);
  end_capture(context);
}
