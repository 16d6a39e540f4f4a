#include "GpuGraph.h"

#include "GpuDriver.h"
#include "GpuMemory.h"
#include "Launch.h"
#include "Message.h"

static bool replace(uint64_t *word, uint64_t value) {
  bool differs = *word != value;
  *word = value;
  return differs;
}

static void drop_graph(onnxc_context *context) {
  if (context->gpu->graph)
    CALL(context, destroy_instance, context->gpu->graph);
  context->gpu->graph = NULL;
}

// The signature has all that the arguments of the kernels follow from, but for
// the state. That moves on with each run, so each is captured anew, and only
// updates the arguments of the graph.
void choose_mode(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  gpu *gpu = context->gpu;
  uint64_t *word = gpu->signature;
  bool differs = replace(word++, (uintptr_t)gpu->arena.memory);
  for (int32_t i = 0; i < model->dim_count; ++i)
    differs |= replace(word++, context->batch.dims[i]);
  for (int32_t port = 0; port < model->input_count + model->output_count;
       ++port)
    differs |= replace(
        word++, (uintptr_t)port_on_device(context, port, ONNXC_CUDA,
                                          context->batch.ports[port], NULL));
  if (differs && model->state_count == 0)
    drop_graph(context);
  // The default streams, whose handles are small numbers, cannot be captured.
  bool can_capture = onnxc_program.gpu->is_one_graph && !gpu->cannot_capture &&
                     !is_timed(context) && (uintptr_t)gpu->stream > 2 &&
                     (model->sequence_count < 2 || context->part_count < 2);
  gpu->mode = !can_capture             ? LAUNCHING
              : model->state_count > 0 ? WILL_CAPTURE
              : differs                ? LAUNCHING
              : gpu->graph             ? WILL_REPLAY
                                       : WILL_CAPTURE;
}

bool should_launch(onnxc_context *context) {
  enum { THREAD_LOCAL = 1 };
  gpu *gpu = context->gpu;
  if (gpu->mode == WILL_REPLAY) {
    gpu->mode = REPLAYED;
    CALL(context, launch_graph, gpu->graph, gpu->stream);
  } else if (gpu->mode == WILL_CAPTURE) {
    gpu->cannot_capture =
        gpu->driver.begin_capture(gpu->stream, THREAD_LOCAL) != 0;
    gpu->mode = gpu->cannot_capture ? LAUNCHING : CAPTURING;
  }
  return gpu->mode == LAUNCHING || gpu->mode == CAPTURING;
}

// An update fails if the run has other kernels than the last.
static bool instantiate(onnxc_context *context, handle captured) {
  gpu *gpu = context->gpu;
  handle culprit = NULL;
  int cause = 0;
  if (gpu->graph &&
      gpu->driver.update_graph(gpu->graph, captured, &culprit, &cause) == 0)
    return true;
  drop_graph(context);
  return gpu->driver.instantiate(&gpu->graph, captured, 0) == 0;
}

void end_capture(onnxc_context *context, bool intact) {
  gpu *gpu = context->gpu;
  handle captured = NULL;
  if (gpu->mode != CAPTURING)
    return;
  intact &= gpu->driver.end_capture(gpu->stream, &captured) == 0;
  gpu->mode = REPLAYED;
  if (!stopped(context) && intact && instantiate(context, captured)) {
    CALL(context, launch_graph, gpu->graph, gpu->stream);
  } else if (!stopped(context)) {
    gpu->mode = CAPTURE_LOST;
    gpu->cannot_capture = true;
  }
  if (captured)
    CALL(context, destroy_graph, captured);
}
