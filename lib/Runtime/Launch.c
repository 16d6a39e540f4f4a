// Deals a kernel's tasks out to threads.
//
// Each thread starts on its own consecutive share, so that from one kernel to
// the next it tends to find its data in its own cache. When that is done it
// helps with the others' shares, so a slow or late thread holds nobody up.

#include "Processor.h"
#include "Routines.h"

// Below this much work, waking another thread costs more than it saves.
enum { CYCLES_PER_THREAD = 5000, BITES_PER_SHARE = 32 };

uint32_t enter_float_mode(const onnxc_context *context) {
  uint32_t saved = get_float_mode();
  set_float_mode(NEAREST_NO_TRAPS |
                 (context->options.flush_denormals ? DENORMALS_ARE_ZERO : 0));
  return saved;
}

void leave_float_mode(uint32_t saved) { set_float_mode(saved); }

typedef struct launch {
  onnxc_context *context;
  onnxc_kernel *kernel;
  void *const *buffers;
  char *workspace;
  int64_t workspace_bytes; // For each thread.
  int32_t threads;
  int64_t bite; // The tasks that a thread takes at a time.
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
      int64_t begin = atomic_fetch_add_explicit(&share->next, launch->bite,
                                                memory_order_relaxed);
      if (begin >= share->end)
        break;
      int64_t end = begin + launch->bite;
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

void onnxc_runtime_launch(onnxc_context *context, int64_t index,
                          onnxc_kernel *kernel, void *const *buffers,
                          int64_t tasks, int64_t cycles, char *workspace,
                          int64_t bytes, int64_t flops, int64_t traffic) {
  launch launch = {context, kernel, buffers, workspace, bytes, 0, 0};
  if (tasks <= 0 || stopped(context))
    return;
  onnxc_event event = begin_event(context, index);

  int64_t worthwhile = smaller(tasks, cycles / CYCLES_PER_THREAD);
  int32_t threads = (int32_t)smaller(context->options.threads, worthwhile);
  launch.threads = threads;
  if (threads <= 1) {
    begin_tasks(&launch, 0);
    do_tasks(&launch, 0, 0, tasks);
  } else {
    int64_t bites = smaller(worthwhile, (int64_t)threads * BITES_PER_SHARE);
    event.threads = threads;
    launch.bite = tasks / bites;
    for (int32_t i = 0; i < threads; ++i) {
      atomic_store_explicit(&context->shares[i].next, tasks * i / threads,
                            memory_order_relaxed);
      context->shares[i].end = tasks * (i + 1) / threads;
    }
    onnxc_executor *executor = context->options.executor;
    executor->parallel_for(executor, work, &launch, threads);
  }
  event.flops = flops;
  event.bytes = traffic;
  end_event(context, &event);
}

void onnxc_runtime_call(onnxc_context *context, int64_t index,
                        onnxc_routine *routine, const onnxc_tensor *tensors,
                        const int64_t *parameters, onnxc_custom_op *function) {
  if (stopped(context))
    return;
  onnxc_event event = begin_event(context, index);
  const onnxc_launch *described = onnxc_program_model.launches[index];
  routine(
      &(routine_call){context, tensors, parameters, function,
                      described->node_count > 0 ? described->nodes[0] : ""});
  end_event(context, &event);
}

void refuse(const routine_call *call, const char *format, ...) {
  fail(call->context, ONNXC_INVALID_INPUT, "node '%s': ", call->node);
  va_list arguments;
  va_start(arguments, format);
  append_list(call->context, format, arguments);
  va_end(arguments);
}

void copy_elements(const onnxc_context *context, void *to, const void *from,
                   uint64_t bytes) {
  enum { PIECE = 8 << 20 };
  for (uint64_t done = 0; done < bytes && !stopped(context); done += PIECE)
    copy_bytes((char *)to + done, (const char *)from + done,
               bytes - done < PIECE ? bytes - done : PIECE);
}

int64_t onnxc_runtime_integer(onnxc_context *context, const int64_t *integer) {
  return stopped(context) ? 0 : *integer;
}

int64_t onnxc_runtime_flag(onnxc_context *context, const char *flag) {
  return !stopped(context) && (!flag || *flag);
}
