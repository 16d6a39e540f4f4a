// A context's part on the GPU: its life, and what surrounds a run. The device's
// primary context is current only during a call, so the caller's own is left as
// it was.

#include "GpuDriver.h"
#include "GpuMemory.h"
#include "GpuSteps.h"
#include "Memory.h"
#include "Message.h"

enum { STREAM_NON_BLOCKING = 1, EVENT_WITHOUT_TIMING = 2 };

static bool enter(onnxc_context *context) {
  return CALL(context, push, context->gpu->primary);
}

static void leave(onnxc_context *context) {
  handle popped = NULL;
  CALL(context, pop, &popped);
}

static void release_blocks(onnxc_context *context) {
  for (int64_t i = 0; i < onnxc_program.dynamic.gpu_block_count; ++i)
    resize_on_gpu(context, &context->gpu->blocks[i], 0);
}

static bool fits(const onnxc_context *context, uint64_t arena_bytes) {
  uint64_t budget = context->options.cuda_memory_budget;
  return !budget ||
         onnxc_program.model.cuda_fixed_bytes + arena_bytes <= budget;
}

static bool open_gpu(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  onnxc_options *options = &context->options;
  size_t signature =
      sizeof(gpu) + onnxc_program.dynamic.gpu_block_count * sizeof(block);
  size_t bytes = signature + (1 + model->dim_count + model->input_count +
                              model->output_count) *
                                 sizeof(uint64_t);
  char *memory = allocate(options, bytes);
  if (!memory)
    return fail(context, ONNXC_OUT_OF_RESOURCES, "cannot allocate a context");
  for (size_t at = 0; at < bytes; ++at)
    memory[at] = 0;
  gpu *gpu = context->gpu = (struct gpu *)memory;
  gpu->blocks = (block *)(gpu + 1);
  gpu->signature = (uint64_t *)(memory + signature);
  gpu->stream = options->cuda_stream;
  gpu->taken = model->cuda_fixed_bytes - RECORD_BYTES;

  // Where the shapes have bounds the arena is made now, so that no run
  // allocates.
  if (options->cuda_memory_budget == 0)
    options->cuda_memory_budget = model->cuda_memory_budget;
  uint64_t arena = model->cuda_arena_bytes;
  if (arena == ONNXC_UNBOUNDED ||
      (model->dim_count > 0 && !fits(context, arena)))
    arena = 0;
  if (!connect(context) || !enter(context))
    return false;
  if ((gpu->stream ||
       CALL(context, create_stream, &gpu->stream, STREAM_NON_BLOCKING)) &&
      CALL(context, create_event, &gpu->event, EVENT_WITHOUT_TIMING) &&
      resize_on_gpu(context, &gpu->arena, RECORD_BYTES + arena) &&
      (model->state_count == 0 ||
       CALL(context, allocate, &context->state,
            model->state_bytes ? model->state_bytes : 1)))
    join_residents(context);
  leave(context);
  return !stopped(context);
}

// Nobody can be told of a failure here, so it goes on and frees what it can.
static void close_gpu(onnxc_context *context) {
  gpu *gpu = context->gpu;
  if (gpu && gpu->primary) {
    bool is_current = enter(context) || gpu->driver.push(gpu->primary) == 0;
    if (gpu->graph)
      CALL(context, destroy_instance, gpu->graph);
    release_blocks(context);
    resize_on_gpu(context, &gpu->arena, 0);
    if (context->state)
      CALL(context, free, context->state);
    context->state = NULL;
    leave_residents(context);
    if (gpu->event)
      CALL(context, destroy_event, gpu->event);
    if (gpu->stream && !context->options.cuda_stream)
      CALL(context, destroy_stream, gpu->stream);
    if (is_current)
      leave(context);
    CALL(context, release, gpu->device);
  }
  release(&context->options, gpu);
}

// Under a budget, what earlier runs took may be the room that this one needs.
static bool make_room(onnxc_context *context) {
  gpu *gpu = context->gpu;
  uint64_t needed = RECORD_BYTES + context->slots[ONNXC_SLOT_GPU_ARENA];
  bool starts_afresh = context->options.cuda_memory_budget &&
                       onnxc_program.dynamic.gpu_block_count > 0;
  if (starts_afresh)
    release_blocks(context);
  return !stopped(context) && ((needed <= gpu->arena.bytes && !starts_afresh) ||
                               resize_on_gpu(context, &gpu->arena, needed));
}

static bool await_stream(onnxc_context *context, handle stream) {
  gpu *gpu = context->gpu;
  return stream == gpu->stream ||
         (CALL(context, record_event, gpu->event, stream) &&
          CALL(context, wait_for_event, gpu->stream, gpu->event, 0));
}

static void wait_for_stream(onnxc_context *context, void *stream) {
  if (!enter(context))
    return;
  await_stream(context, stream);
  leave(context);
}

// Most programs write and read their tensors on the default stream, which a
// non-blocking stream does not wait for by itself.
static bool await_callers_tensors(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t port = 0; port < model->input_count + model->output_count;
       ++port)
    if (device_of_port(context, port) == ONNXC_CUDA)
      return await_stream(context, NULL);
  return true;
}

// The host's side of a copy is the caller's, and may be gone after this.
static void copy_on_gpu(onnxc_context *context, void *to, const void *from,
                        uint64_t bytes, direction direction) {
  handle stream = context->gpu->stream;
  if (!enter(context))
    return;
  if (!from)
    CALL(context, fill, to, 0, bytes, stream);
  else if (direction == ON_DEVICE)
    CALL(context, copy, to, from, bytes, stream);
  else if (direction == TO_DEVICE)
    CALL(context, upload, to, from, bytes, stream);
  else
    CALL(context, download, to, from, bytes, stream);
  if (direction != ON_DEVICE)
    CALL(context, synchronize, stream);
  leave(context);
}

static void run_on_gpu(onnxc_context *context) {
  const onnxc_gpu_program *program = onnxc_program.gpu;
  gpu *gpu = context->gpu;
  fault_record fault = {0};
  if (!enter(context))
    return;
  if (make_room(context) && await_callers_tensors(context) &&
      (!program->faults ||
       CALL(context, fill, gpu->arena.memory, 0, sizeof fault, gpu->stream))) {
    run_steps_with_gpu(context);
    if (program->faults)
      CALL(context, download, &fault, gpu->arena.memory, sizeof fault,
           gpu->stream);
  }
  // Even after a failure, so that nothing writes to the caller's buffers later.
  if (CALL(context, synchronize, gpu->stream) && fault.number > 0)
    onnxc_runtime_reject(context, program->faults[fault.number - 1],
                         fault.first, fault.second);
  leave(context);
}

const gpu_hooks onnxc_runtime_gpu_hooks = {open_gpu, close_gpu, run_on_gpu,
                                           copy_on_gpu, wait_for_stream};
