// Deals a kernel's tasks out to threads.
//
// Each thread starts on its own consecutive share, so that from one kernel to
// the next it tends to find its data in its own cache. When that is done it
// helps with the others' shares, so a slow or late thread holds nobody up.

#include "Launch.h"

#include "Processor.h"
#include "Sizes.h"
#include "System.h"

// Below this much work, waking another thread costs more than it saves.
enum { CYCLES_PER_THREAD = 5000, CHUNKS_PER_SHARE = 32 };

uint32_t enter_float_mode(const onnxc_context *context) {
  uint32_t saved = get_float_mode();
  set_float_mode(NEAREST_NO_TRAPS |
                 (context->options.flush_denormals ? DENORMALS_ARE_ZERO : 0));
  return saved;
}

void leave_float_mode(uint32_t saved) { set_float_mode(saved); }

typedef struct launch {
  onnxc_context *context;
  onnxc_kernel_function *kernel;
  const int64_t *symbols;
  void *const *buffers;
  char *workspace;
  int64_t workspace_bytes; // For each thread.
  int32_t threads;
  int64_t chunk; // The tasks that a thread takes at a time.
} launch;

static void do_tasks(const launch *launch, int32_t thread, int64_t begin,
                     int64_t end) {
  char *workspace = launch->workspace;
  launch->kernel(launch->context, launch->symbols, launch->buffers, begin, end,
                 workspace ? workspace + thread * launch->workspace_bytes
                           : NULL);
}

// The workspace holds nothing yet.
static void begin_tasks(const launch *launch, int32_t thread) {
  if (launch->workspace_bytes > 0)
    *(uintptr_t *)(launch->workspace + thread * launch->workspace_bytes) = 0;
}

static void work(void *argument, int32_t thread) {
  const launch *launch = argument;
  uint32_t saved = enter_float_mode(launch->context);
  begin_tasks(launch, thread);
  for (int32_t i = 0; i < launch->threads; ++i) {
    share *share = &launch->context->shares[(thread + i) % launch->threads];
    while (!stopped(launch->context)) {
      int64_t begin = atomic_fetch_add_explicit(&share->next, launch->chunk,
                                                memory_order_relaxed);
      if (begin >= share->end)
        break;
      int64_t end = begin + launch->chunk;
      do_tasks(launch, thread, begin, end < share->end ? end : share->end);
    }
  }
  leave_float_mode(saved);
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

onnxc_event begin_event(const onnxc_context *context, int64_t launch) {
  return (onnxc_event){.launch = (int32_t)launch,
                       .threads = 1,
                       .start = is_timed(context) ? system_nanoseconds() : 0};
}

void end_event(onnxc_context *context, onnxc_event *event) {
  if (is_timed(context))
    event->end = system_nanoseconds();
  if (context->profile)
    context->profile[event->launch] += event->end - event->start;
  if (context->tracer)
    context->tracer(context->tracer_user, event);
  if (context->memory_profile) {
    context->memory_profile[event->launch] +=
        context->dynamic_peak - context->profiled_peak;
    context->profiled_peak = context->dynamic_peak;
  }
}

void launch_kernel(onnxc_context *context, int32_t index,
                   const kernel_call *call, char *workspace,
                   int64_t workspace_bytes) {
  const onnxc_kernel *kernel = call->kernel;
  int64_t tasks = evaluate(&kernel->tasks, call->symbols);
  if (tasks <= 0 || stopped(context))
    return;
  onnxc_event event = begin_event(context, index);
  context->launch = index;

  int64_t worthwhile =
      context->options.threads == 1
          ? 1
          : smaller(tasks, evaluate(&kernel->cycles, call->symbols) /
                               CYCLES_PER_THREAD);
  int32_t threads = (int32_t)smaller(context->options.threads, worthwhile);
  launch launch = {.context = context,
                   .kernel = kernel->function,
                   .symbols = call->symbols,
                   .buffers = call->buffers,
                   .workspace = workspace,
                   .workspace_bytes = workspace_bytes,
                   .threads = threads};
  if (threads <= 1) {
    begin_tasks(&launch, 0);
    do_tasks(&launch, 0, 0, tasks);
  } else {
    int64_t chunks = smaller(worthwhile, (int64_t)threads * CHUNKS_PER_SHARE);
    event.threads = threads;
    launch.chunk = tasks / chunks;
    for (int32_t i = 0; i < threads; ++i) {
      atomic_store_explicit(&context->shares[i].next, tasks * i / threads,
                            memory_order_relaxed);
      context->shares[i].end = tasks * (i + 1) / threads;
    }
    onnxc_executor *executor = context->options.executor;
    executor->parallel_for(executor, work, &launch, threads);
  }
  if (context->tracer) {
    event.flops = evaluate(&kernel->flops, call->symbols);
    event.bytes = evaluate(&kernel->bytes, call->symbols);
  }
  end_event(context, &event);
}

// A kernel whose buffers are calls, and whose symbols say where the tasks of
// each one end.
static void call_in_turn(onnxc_context *context, const int64_t *ends,
                         void *const *calls, int64_t begin, int64_t end,
                         void *workspace) {
  for (int64_t i = 0, start = 0; begin < end; start = ends[i++]) {
    const kernel_call *call = calls[i];
    int64_t stop = smaller(end, ends[i]);
    if (stop <= begin)
      continue;
    if (workspace) // It may hold what another call has left.
      *(uintptr_t *)workspace = 0;
    call->kernel->function(context, call->symbols, call->buffers, begin - start,
                           stop - start, workspace);
    begin = stop;
  }
}

void launch_kernels(onnxc_context *context, int32_t index,
                    const kernel_call *calls, int32_t count, char *workspace,
                    int64_t workspace_bytes) {
  onnxc_kernel all = {.function = call_in_turn};
  int64_t ends[count];
  void *each[count];
  for (int32_t i = 0; i < count; ++i) {
    const onnxc_kernel *kernel = calls[i].kernel;
    int64_t tasks = evaluate(&kernel->tasks, calls[i].symbols);
    ends[i] = all.tasks.constant += tasks > 0 ? tasks : 0;
    each[i] = (void *)&calls[i];
    all.cycles.constant += evaluate(&kernel->cycles, calls[i].symbols);
    if (context->tracer) {
      all.flops.constant += evaluate(&kernel->flops, calls[i].symbols);
      all.bytes.constant += evaluate(&kernel->bytes, calls[i].symbols);
    }
  }
  launch_kernel(context, index, &(kernel_call){&all, ends, each},
                workspace_bytes > 0 ? workspace : NULL, workspace_bytes);
}
