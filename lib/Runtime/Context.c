// The life of a context, and the memory that it owns.

#include "Runtime.h"

void *allocate(const onnxc_options *options, uint64_t bytes) {
  const onnxc_allocator *allocator = options->allocator;
  return allocator->allocate(allocator->user, bytes, CACHE_LINE);
}

void release(const onnxc_options *options, void *memory) {
  if (memory)
    options->allocator->release(options->allocator->user, memory);
}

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
  bool may_grow = onnxc_program_counts[ONNXC_COUNT_BLOCKS] > 0 ||
                  onnxc_program_counts[ONNXC_COUNT_ROUTINES] > 0;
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

// The caller's struct may be older and shorter than ours, or newer and longer.
static bool read_options(onnxc_context *context, const onnxc_options *given) {
  onnxc_options *options = &context->options;
  for (size_t i = 0; given && i < given->struct_size; ++i) {
    char byte = ((const char *)given)[i];
    if (i < sizeof *options)
      ((char *)options)[i] = byte;
    else if (byte)
      return fail(context, ONNXC_UNSUPPORTED,
                  "an option is set that is newer than this artifact");
  }
  if (given && given->struct_size == 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the options did not come from onnxc_default_options");
  if (options->threads == 0)
    options->threads =
        options->executor ? options->executor->threads : system_cpu_count();
  if (options->threads < 1 || options->threads > MAX_THREADS)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the number of threads is %d, and must be from 1 to %d",
                (int64_t)options->threads, (int64_t)MAX_THREADS);
  if (options->weights || options->weights_path)
    return fail(
        context, ONNXC_INVALID_ARGUMENT,
        "external weights were given, but this artifact embeds its own");
  if ((uintptr_t)options->arena % context->model->arena_alignment != 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the arena is not aligned to %d bytes",
                context->model->arena_alignment);
  if (!options->allocator)
    options->allocator = &system_allocator;
  context->arena.memory = options->arena;
  return true;
}

// Moves the context to the heap, with its arrays and its pool behind it.
static onnxc_context *settle(onnxc_context *draft) {
  const onnxc_model *model = draft->model;
  int32_t threads = draft->options.threads;
  bool needs_pool = threads > 1 && !draft->options.executor;
  size_t shares = align_up(sizeof *draft);
  size_t pool = shares + threads * sizeof(share);
  size_t dims = pool + (needs_pool ? pool_bytes(threads) : 0);
  const int64_t *counts = onnxc_program_counts;
  size_t slots = dims + counts[ONNXC_COUNT_SYMBOLS] * sizeof(int64_t);
  size_t blocks = slots + counts[ONNXC_COUNT_SLOTS] * sizeof(int64_t);
  size_t ports = blocks + (counts[ONNXC_COUNT_BLOCKS] + 1) * sizeof(block);
  size_t bytes =
      ports + (model->input_count + model->output_count) * sizeof(void *);

  char *memory = allocate(&draft->options, bytes);
  if (!memory) {
    fail(draft, ONNXC_OUT_OF_RESOURCES, "cannot allocate a context");
    return NULL;
  }
  onnxc_context *context = (onnxc_context *)memory;
  *context = *draft;
  context->fixed_bytes = model->weights_bytes + bytes;
  context->shares = (share *)(memory + shares);
  context->dims = (int64_t *)(memory + dims);
  context->slots = (int64_t *)(memory + slots);
  context->blocks = (block *)(memory + blocks);
  context->ports = (void **)(memory + ports);
  for (size_t at = dims; at < bytes; ++at)
    memory[at] = 0;
  if (needs_pool) {
    context->options.executor = start_pool(memory + pool, threads);
    context->pool = context->options.executor;
    if (!context->pool)
      fail(context, ONNXC_OUT_OF_RESOURCES, "cannot start %d threads",
           (int64_t)threads);
  }
  return context;
}

static void destroy(onnxc_context *context) {
  onnxc_options options = context->options;
  if (context->pool)
    stop_pool(context->pool);
  if (!options.arena)
    release(&options, context->arena.memory);
  release(&options, context->held_outputs.memory);
  release_dynamic(context);
  release(&options, context);
}

static onnxc_status create(const onnxc_options *options,
                           onnxc_context **result) {
  const onnxc_model *model = &onnxc_program_model;
  onnxc_context draft = {.model = model};
  onnxc_context *context =
      read_options(&draft, options) ? settle(&draft) : NULL;
  if (context) {
    // With fixed shapes the arena is made now, so that no run allocates.
    uint64_t arena = model->activation_bytes +
                     context->options.threads * model->workspace_bytes;
    reserve(context, model->dim_count == 0 ? arena : 0, 0);
  }

  const onnxc_context *outcome = context ? context : &draft;
  onnxc_status status = (onnxc_status)outcome->status;
  char *message = draft.options.message;
  for (size_t i = 0, room = message ? draft.options.message_capacity : 0;
       i < room; ++i) {
    message[i] = i + 1 < room ? outcome->message[i] : (char)0;
    if (!message[i])
      break;
  }
  if (context && status != ONNXC_OK)
    destroy(context);
  *result = status == ONNXC_OK ? context : NULL;
  return status;
}

static const char *message(const onnxc_context *context) {
  return context->message;
}

static void cancel(onnxc_context *context) {
  int running = ONNXC_OK;
  atomic_compare_exchange_strong(&context->status, &running, ONNXC_CANCELLED);
}

static void profile(onnxc_context *context, uint64_t *nanoseconds) {
  context->profile = nanoseconds;
}

static onnxc_status create_pool(int32_t threads, onnxc_executor **pool) {
  *pool = NULL;
  if (threads < 0 || threads > MAX_THREADS)
    return ONNXC_INVALID_ARGUMENT;
  threads = threads ? threads : system_cpu_count();
  void *memory =
      system_allocator.allocate(NULL, pool_bytes(threads), CACHE_LINE);
  *pool = memory ? start_pool(memory, threads) : NULL;
  if (*pool)
    return ONNXC_OK;
  system_allocator.release(NULL, memory);
  return ONNXC_OUT_OF_RESOURCES;
}

static void destroy_pool(onnxc_executor *pool) {
  if (pool)
    stop_pool(pool);
  system_allocator.release(NULL, pool);
}

const onnxc_functions onnxc_runtime_functions = {
    .struct_size = sizeof(onnxc_functions),
    .create = create,
    .destroy = destroy,
    .run = run,
    .measure = measure,
    .message = message,
    .cancel = cancel,
    .profile = profile,
    .create_pool = create_pool,
    .destroy_pool = destroy_pool,
};
