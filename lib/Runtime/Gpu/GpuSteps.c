// The steps of a run on the GPU. All go to one stream, which the host waits for
// only where it needs a result.

#include "GpuSteps.h"

#include "GpuDriver.h"
#include "GpuGraph.h"
#include "GpuMemory.h"
#include "Launch.h"
#include "Message.h"
#include "Steps.h"

enum { MAX_MAPS = 3, MAX_PARAMETERS = 512 };

static void finish_step(onnxc_context *context, onnxc_event *event) {
  if (is_timed(context))
    CALL(context, synchronize, context->gpu->stream);
  end_event(context, event);
}

typedef struct tensor_map {
  _Alignas(64) char opaque[128];
} tensor_map;

static bool encode_map(onnxc_context *context, const onnxc_tensor_map *map,
                       const uint64_t *operands, const uint64_t *sizes,
                       tensor_map *encoded) {
  enum { SWIZZLE_BYTES = 128, SWIZZLE_128 = 3, PROMOTE_128 = 2 };
  const uint64_t *extents = sizes + map->first_size;
  const uint32_t box[] = {SWIZZLE_BYTES / map->element_bytes, map->lines, 1, 1,
                          1},
                 steps[] = {1, 1, 1, 1, 1};
  // The types of unsigned integers with one and two bytes are 0 and 1.
  return CALL(
      context, encode_map, encoded, (int)map->element_bytes - 1, map->rank,
      (void *)operands[map->operand], // NOLINT(performance-no-int-to-ptr)
      extents, extents + map->rank, box, steps, 0, SWIZZLE_128, PROMOTE_128, 0);
}

static void dispatch_kernel(onnxc_context *context,
                            const onnxc_dispatch_step *step,
                            uint64_t *arguments, int64_t blocks) {
  const onnxc_gpu_kernel *kernel = &onnxc_program.gpu->kernels[step->kernel];
  gpu *gpu = context->gpu;
  if (blocks > INT32_MAX ||
      step->operand_count + step->size_count + MAX_MAPS >= MAX_PARAMETERS)
    fail(context, ONNXC_UNSUPPORTED, "the kernel %s is too large for the GPU",
         kernel->name);
  if (stopped(context) || !should_launch(context))
    return;

  uint64_t *sizes = arguments + step->operand_count;
  tensor_map maps[MAX_MAPS];
  void *parameters[MAX_PARAMETERS], **next = parameters;
  *next++ = (void *)&gpu->arena.memory;
  for (int32_t i = 0; i < step->operand_count; ++i)
    *next++ = &arguments[i];
  for (int32_t i = 0; i < kernel->map_count; ++i)
    if (!encode_map(context, &kernel->maps[i], arguments, sizes, &maps[i]))
      return;
  for (int32_t i = 0; i < kernel->map_count; ++i)
    *next++ = &maps[i];
  for (int32_t i = 0; i < step->size_count; ++i)
    *next++ = &sizes[i];

  onnxc_event event = begin_event(context, step->launch);
  int result = gpu->driver.launch(
      gpu->residents->functions[step->kernel], blocks, 1, 1, kernel->threads, 1,
      1, kernel->shared_bytes, gpu->stream, parameters, NULL);
  if (result != 0 && gpu->mode == CAPTURING)
    end_capture(context, /*intact=*/false);
  else
    succeeded(context, result, gpu->driver.launch_symbol);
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
  end_capture(context, /*intact=*/true);
  // An input is null if the state has made it needless.
  if (stopped(context) || bytes <= 0 || !from || to == from ||
      context->gpu->mode == CAPTURE_LOST)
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
  do {
    choose_mode(context);
    run_steps(context, &device);
    end_capture(context, /*intact=*/true);
  } while (gpu->mode == CAPTURE_LOST);
}
