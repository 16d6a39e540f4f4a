// The memory that a plan foresees, and whether it fits.

#include "Budget.h"

#include "Dynamic.h"
#include "Memory.h"
#include "Message.h"
#include "System.h"

static bool resize(onnxc_context *context, block *block, uint64_t bytes) {
  if (bytes == block->bytes)
    return true;
  release(&context->options, block->memory);
  block->memory = bytes ? allocate(&context->options, bytes) : NULL;
  block->bytes = block->memory ? bytes : 0;
  return block->bytes == bytes || fail(context, ONNXC_OUT_OF_RESOURCES,
                                       "cannot allocate %d bytes", bytes);
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

bool reserve(onnxc_context *context, uint64_t arena_bytes,
             uint64_t held_bytes) {
  const onnxc_options *options = &context->options;
  uint64_t budget =
      options->memory_budget ? options->memory_budget : UINT64_MAX;
  uint64_t needed = context->fixed_bytes + arena_bytes + held_bytes;
  if (needed > budget)
    return fail(context, ONNXC_OVER_BUDGET,
                "the model needs %d bytes, and the budget is %d", needed,
                budget);
  if (options->arena && arena_bytes > options->arena_bytes)
    return fail(context, ONNXC_OVER_BUDGET,
                "the model needs an arena of %d bytes, and was given %d",
                arena_bytes, (int64_t)options->arena_bytes);

  // Keep what earlier runs needed, unless that breaks the budget, or may take
  // room from what this run has yet to ask for.
  bool may_grow = onnxc_program.dynamic.may_grow;
  uint64_t kept_arena = larger(arena_bytes, context->arena.bytes);
  uint64_t kept_held = larger(held_bytes, context->held_outputs.bytes);
  context->planned_bytes = needed;
  if (may_grow && options->memory_budget) {
    release_dynamic(context);
    if (held_bytes != kept_held)
      resize(context, &context->held_outputs, 0);
  } else if (context->fixed_bytes + kept_arena + kept_held <= budget) {
    arena_bytes = kept_arena;
    held_bytes = kept_held;
  } else {
    resize(context, &context->held_outputs, 0);
  }
  return (options->arena || resize(context, &context->arena, arena_bytes)) &&
         resize(context, &context->held_outputs, held_bytes);
}

static uint64_t arena_bound(int32_t threads) {
  uint64_t bytes = 0;
  for (const onnxc_arena_top *top = onnxc_program.arena_tops;; ++top) {
    bytes = larger(bytes, top->offset + threads * top->bytes);
    if (top->bytes == 0)
      return bytes;
  }
}

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

// Memory that depends on data may need more than the plan expects, so it keeps
// half. Where the shapes have bounds, no run enlarges the arena.
uint64_t room_for_arena(const onnxc_context *context, uint64_t held_bytes) {
  const onnxc_options *options = &context->options;
  uint64_t room = options->arena ? options->arena_bytes : UINT64_MAX,
           taken = context->fixed_bytes + held_bytes +
                   onnxc_program.dynamic.expected_bytes;
  if (options->memory_budget)
    room = smaller(room, (larger(options->memory_budget, taken) - taken) >>
                             onnxc_program.dynamic.may_grow);
  return onnxc_program.model.activation_bytes == ONNXC_UNBOUNDED
             ? room
             : smaller(room, arena_bound(options->threads));
}

// A thread of an executor has a share in the context, and no more.
static uint64_t fixed_bytes(const onnxc_context *context, int32_t threads) {
  const onnxc_model *model = &onnxc_program.model;
  return model->fixed_bytes +
         (threads - 1) *
             (context->options.executor ? sizeof(share) : model->thread_bytes);
}

void fit_threads(onnxc_context *context) {
  onnxc_options *options = &context->options;
  if (options->threads == 0) {
    int32_t threads =
        options->executor ? options->executor->threads : system_cpu_count();
    while (threads > 1 && options->memory_budget &&
           fixed_bytes(context, threads) + arena_bound(threads) +
                   onnxc_program.dynamic.expected_bytes >
               options->memory_budget)
      --threads;
    options->threads = threads;
  }
  context->fixed_bytes = fixed_bytes(context, options->threads);
}

// Smaller inputs may fit where the largest do not, so only fixed shapes can
// fail.
void reserve_ahead(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  if (model->activation_bytes != ONNXC_UNBOUNDED &&
      (reserve(context, arena_bound(context->options.threads), 0) ||
       model->dim_count == 0))
    return;
  forget_failure(context);
  reserve(context, 0, 0);
}
