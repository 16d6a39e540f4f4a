// NVIDIA's driver, and what a context holds on a GPU. The driver is loaded when
// the first context is made, so its functions are declared here.

#ifndef ONNXC_GPU_DRIVER_H
#define ONNXC_GPU_DRIVER_H

#include "Runtime.h"

// The driver's handles and a device's addresses are all as wide as a pointer.
typedef void *handle;

// Each function, its symbol, and its parameters. All return zero on success.
#define DRIVER_FUNCTIONS(F)                                                    \
  F(init, "cuInit", unsigned)                                                  \
  F(error_name, "cuGetErrorName", int, const char **)                          \
  F(get_device, "cuDeviceGet", int *, int)                                     \
  F(get_attribute, "cuDeviceGetAttribute", int *, int, int)                    \
  F(retain, "cuDevicePrimaryCtxRetain", handle *, int)                         \
  F(release, "cuDevicePrimaryCtxRelease_v2", int)                              \
  F(push, "cuCtxPushCurrent_v2", handle)                                       \
  F(pop, "cuCtxPopCurrent_v2", handle *)                                       \
  F(load, "cuModuleLoadData", handle *, const void *)                          \
  F(unload, "cuModuleUnload", handle)                                          \
  F(get_function, "cuModuleGetFunction", handle *, handle, const char *)       \
  F(set_attribute, "cuFuncSetAttribute", handle, int, int)                     \
  F(allocate, "cuMemAlloc_v2", char **, size_t)                                \
  F(free, "cuMemFree_v2", char *)                                              \
  F(upload, "cuMemcpyHtoDAsync_v2", void *, const void *, size_t, handle)      \
  F(download, "cuMemcpyDtoHAsync_v2", void *, const void *, size_t, handle)    \
  F(copy, "cuMemcpyDtoDAsync_v2", void *, const void *, size_t, handle)        \
  F(fill, "cuMemsetD8Async", void *, unsigned char, size_t, handle)            \
  F(create_stream, "cuStreamCreate", handle *, unsigned)                       \
  F(destroy_stream, "cuStreamDestroy_v2", handle)                              \
  F(synchronize, "cuStreamSynchronize", handle)                                \
  F(create_event, "cuEventCreate", handle *, unsigned)                         \
  F(destroy_event, "cuEventDestroy_v2", handle)                                \
  F(record_event, "cuEventRecord", handle, handle)                             \
  F(wait_for_event, "cuStreamWaitEvent", handle, handle, unsigned)             \
  F(launch, "cuLaunchKernel", handle, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, unsigned, handle, void **, void **)                    \
  F(begin_capture, "cuStreamBeginCapture_v2", handle, int)                     \
  F(end_capture, "cuStreamEndCapture", handle, handle *)                       \
  F(instantiate, "cuGraphInstantiateWithFlags", handle *, handle, uint64_t)    \
  F(update_graph, "cuGraphExecUpdate", handle, handle, handle *, int *)        \
  F(launch_graph, "cuGraphLaunch", handle, handle)                             \
  F(destroy_graph, "cuGraphDestroy", handle)                                   \
  F(destroy_instance, "cuGraphExecDestroy", handle)

// Only code for sm_90a needs these, so other code runs on drivers without them.
#define SPECIFIC_DRIVER_FUNCTIONS(F)                                           \
  F(encode_map, "cuTensorMapEncodeTiled", void *, int, uint32_t, void *,       \
    const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *,    \
    int, int, int, int)

typedef struct driver {
#define DECLARE(member, symbol, ...)                                           \
  int (*member)(__VA_ARGS__);                                                  \
  const char *member##_symbol;
  DRIVER_FUNCTIONS(DECLARE)
  SPECIFIC_DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} driver;

// Calls a function of the driver. If that fails, so does the run, and it gives
// false.
#define CALL(context, member, ...)                                             \
  succeeded(context, (context)->gpu->driver.member(__VA_ARGS__),               \
            (context)->gpu->driver.member##_symbol)

// What all contexts of this model on one device share.
typedef struct residents {
  int64_t users;
  handle module, *functions;
  char *weights;
} residents;

// The first bytes of the arena's allocation, which Kernel::reject writes.
typedef struct fault_record {
  int64_t number, first, second;
} fault_record;
enum { RECORD_BYTES = 256 };

typedef struct gpu {
  driver driver;
  int device;
  handle primary, stream, event;
  residents *residents;
  block arena, *blocks;
  uint64_t taken; // What the budget counts.

  // A run with the same `signature` as the last is captured as a graph, and
  // later ones replay that. See GpuGraph.c.
  enum {
    LAUNCHING,
    WILL_CAPTURE,
    CAPTURING,
    WILL_REPLAY,
    REPLAYED,
    CAPTURE_LOST // No kernel has run, and the run must start again.
  } mode;
  bool cannot_capture;
  handle graph;
  uint64_t *signature;
} gpu;

bool succeeded(onnxc_context *context, int result, const char *symbol);
// Finds the driver and the device, and retains its primary context.
bool connect(onnxc_context *context);
// These need that context to be current, and the stream.
bool join_residents(onnxc_context *context);
void leave_residents(onnxc_context *context);

#endif
