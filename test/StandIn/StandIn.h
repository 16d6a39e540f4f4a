// What the stand-in exports: a part of the CUDA driver's interface, and the
// controls that tests use. Every function may be called from any thread.

#pragma once

#include "test/StandIn/Ptx/Result.h"

#include <cstddef>
#include <cstdint>

enum CUdevice_attribute : int {
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};

enum CUfunction_attribute : int {
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
};

enum CUstream_flags : unsigned { CU_STREAM_DEFAULT, CU_STREAM_NON_BLOCKING };

enum CUstreamCaptureMode : unsigned {
  CU_STREAM_CAPTURE_MODE_GLOBAL,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
  CU_STREAM_CAPTURE_MODE_RELAXED,
};

using CUdevice = int;
using CUdeviceptr = uint64_t;

// The real handles are opaque pointers, which are passed as these are.
using CUcontext = uintptr_t;
using CUmodule = uintptr_t;
using CUfunction = uintptr_t;
using CUstream = uintptr_t;
using CUevent = uintptr_t;
using CUgraph = uintptr_t;
using CUgraphExec = uintptr_t;

#pragma GCC visibility push(default)
extern "C" {

CUresult cuInit(unsigned flags);
CUresult cuGetErrorName(CUresult error, const char **name);

CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetName(char *name, int capacity, CUdevice device);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);

CUresult cuModuleLoadData(CUmodule *module, const void *image);
CUresult cuModuleUnload(CUmodule module);
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name);
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value);
CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **extra);

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes);
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes,
                              CUstream stream);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes,
                              CUstream stream);
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                              CUstream stream);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                         CUstream stream);

CUresult cuStreamCreate(CUstream *stream, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);

CUresult cuEventCreate(CUevent *event, unsigned flags);
CUresult cuEventDestroy_v2(CUevent event);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags);

CUresult cuTensorMapEncodeTiled(void *map, int type, uint32_t rank,
                                CUdeviceptr address, const uint64_t *sizes,
                                const uint64_t *strides, const uint32_t *box,
                                const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill);

CUresult cuGraphExecUpdate(CUgraphExec exec, CUgraph graph, void **culprit,
                           int *cause);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph,
                                     unsigned long long flags);
CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream);
CUresult cuGraphDestroy(CUgraph graph);
CUresult cuGraphExecDestroy(CUgraphExec exec);

/// From now on a launch runs only its first `blocks`, and counts what they do;
/// with 0 it runs all, and counts nothing. Returns the counts of each kernel
/// since the last call, as JSON that is valid until the next.
const char *stand_in_count_blocks(uint64_t blocks);

/// With a `major` of 0 there is no device. The first device has 4 GiB and is
/// the one that ONNXC_STAND_IN_GPU names, as in `sm_75` or `none`, or sm_90.
void stand_in_set_device(int major, int minor, uint64_t memoryBytes);

/// Makes the `n`th driver call from now fail, counting from 1; 0 cancels. A
/// call that releases, pops, ends a capture or synchronizes still does so.
void stand_in_fail_call(int64_t n);

/// The calls so far of one driver function, or of all if `function` is null.
/// Neither this nor `stand_in_fail_call` counts cuGetErrorName.
int64_t stand_in_count(const char *function);

/// Allocations, modules, streams, events, graphs, executable graphs, retains of
/// the context, and this thread's pushes of it. An object that was left for the
/// context's last release to destroy is counted for good.
int64_t stand_in_live_objects(void);

/// The most bytes allocated at once since the last call of this function.
uint64_t stand_in_high_water(void);

/// Describes the last kernel fault, refused module or misuse of the driver
/// since the context was created, or is empty. Valid until the next one.
const char *stand_in_last_fault(void);

} // extern "C"
#pragma GCC visibility pop
