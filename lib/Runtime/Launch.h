// Runs a kernel on the context's threads, and times it.

#ifndef ONNXC_LAUNCH_H
#define ONNXC_LAUNCH_H

#include "Runtime.h"

static inline bool is_timed(const onnxc_context *context) {
  return context->profile || context->tracer;
}

typedef struct kernel_call {
  const onnxc_kernel *kernel;
  const int64_t *symbols;
  void *const *buffers;
} kernel_call;

// Each thread gets so many bytes of the workspace. Their first word is zero at
// the thread's first call: a kernel can note there what it leaves for the next.
void launch_kernel(onnxc_context *context, int32_t index,
                   const kernel_call *call, char *workspace,
                   int64_t workspace_bytes);
// The same for several calls, whose tasks the threads share as one list.
void launch_kernels(onnxc_context *context, int32_t index,
                    const kernel_call *calls, int32_t count, char *workspace,
                    int64_t workspace_bytes);
// An event that starts now, and its end: it is added to the profiles that were
// asked for.
onnxc_event begin_event(const onnxc_context *context, int64_t launch);
void end_event(onnxc_context *context, onnxc_event *event);
// Sets this thread's floating-point mode for kernels, and returns the old one.
uint32_t enter_float_mode(const onnxc_context *context);
void leave_float_mode(uint32_t saved);

#endif
