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
  void *const *buffers;
  char *workspace;
  int64_t workspace_bytes; // For each thread.
  int32_t threads;
  int64_t chunk; // The tasks that a thread takes at a time.
} launch;

static void do_tasks(const launch *launch, int32_t thread, int64_t begin,
                     int64_t end) {
  char *workspace = launch->workspace;
  launch->kernel(
      launch->context, launch->context->dims, launch->buffers, begin, end,
      workspace ? workspace + thread * launch->workspace_bytes : NULL);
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
                   const onnxc_kernel *kernel, void *const *buffers,
                   char *workspace, int64_t workspace_bytes) {
  int64_t tasks = evaluate(&kernel->tasks, context->dims);
  if (tasks <= 0 || stopped(context))
    return;
  onnxc_event event = begin_event(context, index);
  context->launch = index;

  int64_t worthwhile =
      context->options.threads == 1
          ? 1
          : smaller(tasks, evaluate(&kernel->cycles, context->dims) /
                               CYCLES_PER_THREAD);
  int32_t threads = (int32_t)smaller(context->options.threads, worthwhile);
  launch launch = {.context = context,
                   .kernel = kernel->function,
                   .buffers = buffers,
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
    event.flops = evaluate(&kernel->flops, context->dims);
    event.bytes = evaluate(&kernel->bytes, context->dims);
  }
  end_event(context, &event);
}
