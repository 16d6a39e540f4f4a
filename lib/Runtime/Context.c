// The life of a context.

#include "Budget.h"
#include "Dynamic.h"
#include "Memory.h"
#include "Message.h"
#include "Ownership.h"
#include "Pool.h"
#include "Processor.h"
#include "Run.h"
#include "State.h"
#include "StateCalls.h"
#include "System.h"
#include "Weights.h"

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
  if (options->keep_denormals && options->flush_denormals)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "both keep_denormals and flush_denormals are set");
  if (onnxc_program.flushes_denormals && !options->keep_denormals)
    options->flush_denormals = true;
  if (options->memory_budget == 0)
    options->memory_budget = onnxc_program.model.memory_budget;
  fit_threads(context);
  if (options->threads < 1 || options->threads > MAX_THREADS)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the number of threads is %d, and must be from 1 to %d",
                (int64_t)options->threads, (int64_t)MAX_THREADS);
  if ((uintptr_t)options->arena % onnxc_program.model.arena_alignment != 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the arena is not aligned to %d bytes",
                onnxc_program.model.arena_alignment);
  if (!options->allocator)
    options->allocator = &system_allocator;
  context->arena.memory = options->arena;
  return true;
}

// Moves the context to the heap, with its arrays and its pool behind it.
static onnxc_context *settle(onnxc_context *draft) {
  const onnxc_model *model = &onnxc_program.model;
  int32_t threads = draft->options.threads;
  bool needs_pool = threads > 1 && !draft->options.executor;
  size_t shares = align_up(sizeof *draft);
  size_t pool = shares + threads * sizeof(share);
  size_t dims = pool + (needs_pool ? pool_bytes(threads) : 0);
  size_t slots = dims + onnxc_program.symbol_count * sizeof(int64_t);
  size_t blocks = slots + onnxc_program.slot_count * sizeof(int64_t);
  size_t sequences =
      blocks + (onnxc_program.dynamic.block_count + 1) * sizeof(block);
  size_t ports = sequences + sequences_bytes();
  size_t bytes = ports + (model->input_count + model->output_count +
                          2 * model->state_count) *
                             sizeof(void *);

  char *memory = allocate(&draft->options, bytes);
  if (!memory) {
    fail(draft, ONNXC_OUT_OF_RESOURCES, "cannot allocate a context");
    return NULL;
  }
  onnxc_context *context = (onnxc_context *)memory;
  *context = *draft;
  context->shares = (share *)(memory + shares);
  context->batch.dims = (int64_t *)(memory + dims);
  context->slots = (int64_t *)(memory + slots);
  context->blocks = (block *)(memory + blocks);
  context->batch.ports = (void **)(memory + ports);
  for (size_t at = dims; at < bytes; ++at)
    memory[at] = 0;
  place_sequences(context, memory + sequences);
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
  await_context(context, /*cancels=*/true);
  onnxc_options options = context->options;
  if (onnxc_program.gpu)
    onnxc_program.gpu->hooks->close(context);
  if (context->pool)
    stop_pool(context->pool);
  if (!options.arena)
    release(&options, context->arena.memory);
  release(&options, context->held_outputs.memory);
  release(&options, context->state);
  release_dynamic(context);
  close_weights(context);
  release(&options, context);
}

static onnxc_status create(const onnxc_options *options,
                           onnxc_context **result) {
  const onnxc_model *model = &onnxc_program.model;
  onnxc_context draft = {.model = model, .weights_file = -1};
  onnxc_context *context =
      read_options(&draft, options) && choose_variant(&draft) ? settle(&draft)
                                                              : NULL;
  if (context && !stopped(context) && open_weights(context))
    reserve_ahead(context);
  if (context && !stopped(context) && onnxc_program.gpu)
    onnxc_program.gpu->hooks->open(context);
  if (context && !stopped(context))
    open_state(context);

  const onnxc_context *outcome = context ? context : &draft;
  onnxc_status status = (onnxc_status)outcome->status;
  char *message = draft.options.message;
  for (size_t i = 0, capacity = message ? draft.options.message_capacity : 0;
       i < capacity; ++i) {
    message[i] = i + 1 < capacity ? outcome->message[i] : (char)0;
    if (!message[i])
      break;
  }
  if (context && status != ONNXC_OK)
    destroy(context);
  *result = status == ONNXC_OK ? context : NULL;
  return status;
}

// The calls that return a status, for one thread at a time.
#define EXCLUSIVELY(call)                                                      \
  (enter_context(context) ? leave_context(context, call) : ONNXC_BUSY)

static onnxc_status try_run(onnxc_context *context, const onnxc_value *inputs,
                            onnxc_value *outputs) {
  return EXCLUSIVELY(run(context, inputs, outputs));
}

static onnxc_status try_measure(onnxc_context *context,
                                const onnxc_value *inputs, onnxc_value *outputs,
                                uint64_t *arena_bytes) {
  return EXCLUSIVELY(measure(context, inputs, outputs, arena_bytes));
}

static onnxc_status try_memory_needed(onnxc_context *context,
                                      const onnxc_value *inputs,
                                      uint64_t *bytes) {
  return EXCLUSIVELY(memory_needed(context, inputs, bytes));
}

static onnxc_status wait_for_stream(onnxc_context *context, void *stream) {
  forget_failure(context);
  if (onnxc_program.gpu)
    onnxc_program.gpu->hooks->wait_for_stream(context, stream);
  else
    fail(context, ONNXC_INVALID_ARGUMENT, "the model does not use a GPU");
  return status_of(context);
}

static onnxc_status try_wait_for_stream(onnxc_context *context, void *stream) {
  return EXCLUSIVELY(wait_for_stream(context, stream));
}

static bool has_state(onnxc_context *context) {
  forget_failure(context);
  return onnxc_program.state.calls ||
         fail(context, ONNXC_INVALID_ARGUMENT,
              "the model was compiled without --state");
}

#define ON_STATE(call)                                                         \
  EXCLUSIVELY(has_state(context) ? onnxc_program.state.calls->call             \
                                 : status_of(context))

static onnxc_status try_rewind(onnxc_context *context, int64_t length) {
  return ON_STATE(rewind(context, length));
}

static onnxc_status try_save_state(onnxc_context *context, void *buffer,
                                   size_t capacity, size_t *bytes) {
  return ON_STATE(save(context, buffer, capacity, bytes));
}

static onnxc_status try_restore_state(onnxc_context *context, const void *saved,
                                      size_t bytes) {
  return ON_STATE(restore(context, saved, bytes));
}

static onnxc_status try_select(onnxc_context *context, const int32_t *sequences,
                               int32_t count) {
  return ON_STATE(select(context, sequences, count));
}

static onnxc_status try_copy_sequence(onnxc_context *context, int32_t from,
                                      int32_t to) {
  return ON_STATE(copy(context, from, to));
}

static onnxc_status try_generate(onnxc_context *context,
                                 onnxc_request *requests, int32_t count) {
  return ON_STATE(generate(context, requests, count));
}

static const char *message(const onnxc_context *context) {
  return was_refused(context) ? "the context is in use by another call; give "
                                "each thread a context of its own"
                              : context->message;
}

static const char *cpu(const onnxc_context *context) {
  return context->variant->cpu;
}

// These three may also be called from a tracer, within a run.

static void profile(onnxc_context *context, uint64_t *nanoseconds) {
  bool has_entered = await_context(context, /*cancels=*/false);
  context->profile = nanoseconds;
  if (has_entered)
    release_ownership(&context->owner);
}

static void trace(onnxc_context *context, onnxc_tracer *tracer, void *user) {
  bool has_entered = await_context(context, /*cancels=*/false);
  context->tracer = tracer;
  context->tracer_user = user;
  if (has_entered)
    release_ownership(&context->owner);
}

static void profile_memory(onnxc_context *context, uint64_t *bytes) {
  bool has_entered = await_context(context, /*cancels=*/false);
  context->memory_profile = bytes;
  context->profiled_peak = 0;
  if (has_entered)
    release_ownership(&context->owner);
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
    .run = try_run,
    .measure = try_measure,
    .message = message,
    .cancel = cancel,
    .profile = profile,
    .create_pool = create_pool,
    .destroy_pool = destroy_pool,
    .memory_needed = try_memory_needed,
    .profile_memory = profile_memory,
    .trace = trace,
    .state_length = state_length,
    .rewind = try_rewind,
    .save_state = try_save_state,
    .restore_state = try_restore_state,
    .cpu = cpu,
    .select = try_select,
    .copy_sequence = try_copy_sequence,
    .sequence_length = sequence_length,
    .generate = try_generate,
    .wait_for_stream = try_wait_for_stream,
};
