// The functions of the CUDA driver.

#include "test/StandIn/Driver.h"
#include "test/StandIn/Ptx/TensorMap.h"

#include <cstdio>
#include <cstring>

using namespace onnxc::standin;

using DriverBody = llvm::function_ref<void(Driver &)>;
using ContextBody = llvm::function_ref<void(Driver &, Context &)>;

static CUresult onDevice(const char *function, DriverBody body,
                         Acts acts = Acts::UnlessFailing) {
  return Driver::call(function, Needs::Initialization, acts, body);
}

static CUresult inContext(const char *function, ContextBody body,
                          Acts acts = Acts::UnlessFailing) {
  return Driver::call(function, Needs::CurrentContext, acts,
                      [&](Driver &driver) { body(driver, *driver.context); });
}

template <typename T>
static T &out(T *pointer) {
  if (!pointer)
    fail(CUDA_ERROR_INVALID_VALUE, "the place for a result is null");
  return *pointer;
}

// The device and its context

static void checkDevice(const Driver &driver, CUdevice device) {
  if (driver.device.capability == 0)
    throw Failure(CUDA_ERROR_NO_DEVICE);
  if (device != 0)
    throw Failure(CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuInit(unsigned flags) {
  return Driver::call(__func__, Needs::Nothing, Acts::UnlessFailing,
                      [&](Driver &driver) {
                        require(flags == 0, "the flags are {0}", flags);
                        checkDevice(driver, 0);
                        driver.isInitialized = true;
                      });
}

static const char *nameOf(CUresult error) {
  switch (error) {
  case CUDA_SUCCESS:
    return "CUDA_SUCCESS";
#define STAND_IN_CASE(name, code)                                              \
  case CUDA_ERROR_##name:                                                      \
    return "CUDA_ERROR_" #name;
    STAND_IN_ERRORS(STAND_IN_CASE)
#undef STAND_IN_CASE
  }
  return nullptr;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  if (name)
    *name = nameOf(error);
  return name && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return onDevice(__func__, [&](Driver &driver) {
    checkDevice(driver, ordinal);
    out(device) = ordinal;
  });
}

static int attributeOf(const Device &device, CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return device.capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return device.capability % 10;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "attribute {0} is not known", int(attribute));
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  return onDevice(__func__, [&](Driver &driver) {
    checkDevice(driver, device);
    std::snprintf(&out(name), capacity, "a stand-in, which is no GPU");
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return onDevice(__func__, [&](Driver &driver) {
    checkDevice(driver, device);
    out(value) = attributeOf(driver.device, attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return onDevice(__func__, [&](Driver &driver) {
    checkDevice(driver, device);
    out(context) = primaryContext;
    if (!driver.context) {
      driver.context.emplace();
      driver.lastFault.clear();
    }
    ++driver.context->numRetains;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  auto release = [&](Driver &driver) {
    if (device != 0)
      throw Failure(CUDA_ERROR_INVALID_DEVICE);
    if (!driver.context)
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--driver.context->numRetains == 0) {
      driver.numLeaked += driver.context->numObjects();
      driver.context.reset();
    }
  };
  return onDevice(__func__, release, Acts::Always);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return onDevice(__func__, [&](Driver &driver) {
    if (context != primaryContext || !driver.context)
      fail(CUDA_ERROR_INVALID_CONTEXT, "{0:x} is not a live context", context);
    ++Driver::numPushes;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  auto pop = [&](Driver &) {
    if (Driver::numPushes == 0)
      fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    --Driver::numPushes;
    if (context)
      *context = primaryContext;
  };
  return onDevice(__func__, pop, Acts::Always);
}

// Modules and kernels

static std::shared_ptr<Kernel> loaded(const std::weak_ptr<Kernel> &kernel) {
  if (kernel.expired())
    fail(CUDA_ERROR_INVALID_HANDLE, "a kernel's module has been unloaded");
  return kernel.lock();
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    require(module && image, "an argument is null");
    context.streams.forbidCaptures();
    *module =
        context.modules.add(driver.device, static_cast<const char *>(image));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  auto unload = [&](Driver &, Context &context) {
    context.streams.synchronizeAll();
    context.modules.erase(module);
  };
  return inContext(__func__, unload, Acts::Always);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return inContext(__func__, [&](Driver &, Context &context) {
    out(function) =
        context.functions.add(context.modules[module].findKernel(name));
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            "attribute {0} is not known", int(attribute));
    loaded(context.functions[function])->setDynamicSharedLimit(value);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **extra) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(!extra, "the stand-in does not support `extra`");
    std::weak_ptr<Kernel> kernel = context.functions[function];
    Launch launch =
        loaded(kernel)->prepare({gridX, gridY, gridZ}, {blockX, blockY, blockZ},
                                sharedBytes, parameters);
    context.streams.submit(stream, [kernel, launch = std::move(launch)] {
      loaded(kernel)->run(launch);
    });
  });
}

// Memory

static uint64_t freeBytes(const Driver &driver) {
  uint64_t capacity = driver.device.capacity;
  return capacity - std::min(capacity, driver.context->allocatedBytes);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    require(bytes != 0, "the size is 0");
    context.streams.forbidCaptures();
    if (bytes > freeBytes(driver))
      throw Failure(CUDA_ERROR_OUT_OF_MEMORY);
    Allocation allocation(driver.device.memory, bytes);
    out(address) = allocation.address();
    context.allocations.emplace(*address, std::move(allocation));
    context.allocatedBytes += bytes;
    driver.highWater = std::max(driver.highWater, context.allocatedBytes);
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  auto release = [&](Driver &, Context &context) {
    if (address == 0)
      return;
    auto found = context.allocations.find(address);
    require(found != context.allocations.end(),
            "{0:x} is not the start of a live allocation", address);
    context.streams.synchronizeAll();
    context.allocatedBytes -= found->second.size();
    context.allocations.erase(found);
  };
  return inContext(__func__, release, Acts::Always);
}

namespace {

/// One side of a copy. It is checked when the copy is submitted, and again when
/// it runs, by which time a graph's memory may have been freed.
class DeviceRange {
public:
  DeviceRange(const Driver &driver, CUdeviceptr address, size_t size)
      : memory(driver.device.memory), address(address), size(size) {
    try {
      bytes();
    } catch (const Failure &failure) {
      throw Failure(CUDA_ERROR_INVALID_VALUE, failure.what());
    }
  }

  char *bytes() const {
    return size ? memory.resolve("copy", address, size) : nullptr;
  }

  char *bytesToWrite() const {
    if (bytes())
      std::fill_n(memory.writersOf(address), size, Memory::theHost);
    return bytes();
  }

  /// What nothing has written stays so in the copy.
  void copyTo(const DeviceRange &target) const {
    std::copy_n(bytes(), size, target.bytes());
    if (size)
      std::copy_n(memory.writersOf(address), size,
                  memory.writersOf(target.address));
  }

private:
  const Memory &memory;
  CUdeviceptr address;
  size_t size;
};

} // namespace

static void checkHostRange(const void *pointer, size_t size) {
  auto address = reinterpret_cast<uintptr_t>(pointer);
  require(size == 0 || (pointer && Memory::isOnHost(address)),
          "{0:x} is not a host address", address);
}

/// A stream takes the host's bytes at once, as it does from pageable memory. A
/// graph takes them each time that it runs.
static void upload(Driver &driver, CUdeviceptr to, const void *from,
                   size_t bytes, CUstream stream) {
  checkHostRange(from, bytes);
  DeviceRange target(driver, to, bytes);
  Streams &streams = driver.context->streams;
  std::string_view source(static_cast<const char *>(from), bytes);
  auto copyOf = [&](auto data) -> Work {
    return [target, data = std::move(data)] {
      llvm::copy(data, target.bytesToWrite());
    };
  };
  streams.submit(stream, streams.isCapturing(stream)
                             ? copyOf(source)
                             : copyOf(std::string(source)));
}

static void download(Driver &driver, void *to, CUdeviceptr from, size_t bytes,
                     CUstream stream) {
  checkHostRange(to, bytes);
  DeviceRange source(driver, from, bytes);
  driver.context->streams.submit(stream, [=] {
    std::copy_n(source.bytes(), bytes, static_cast<char *>(to));
  });
}

/// The real call may return while the bytes are still on their way, so that
/// only blocking streams are sure to see them.
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    context.streams.synchronize(legacyStream);
    upload(driver, to, from, bytes, legacyStream);
  });
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    context.streams.forbidCaptures();
    download(driver, to, from, bytes, legacyStream);
    context.streams.synchronize(legacyStream);
  });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes,
                              CUstream stream) {
  return inContext(__func__, [&](Driver &driver, Context &) {
    upload(driver, to, from, bytes, stream);
  });
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes,
                              CUstream stream) {
  return inContext(__func__, [&](Driver &driver, Context &) {
    download(driver, to, from, bytes, stream);
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                              CUstream stream) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    DeviceRange target(driver, to, bytes), source(driver, from, bytes);
    require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
    context.streams.submit(stream, [=] { source.copyTo(target); });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                         CUstream stream) {
  return inContext(__func__, [&](Driver &driver, Context &context) {
    DeviceRange target(driver, to, bytes);
    context.streams.submit(
        stream, [=] { std::fill_n(target.bytesToWrite(), bytes, value); });
  });
}

CUresult cuTensorMapEncodeTiled(void *map, int type, uint32_t rank,
                                CUdeviceptr address, const uint64_t *sizes,
                                const uint64_t *strides, const uint32_t *box,
                                const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill) {
  return inContext(__func__, [&](Driver &driver, Context &) {
    constexpr uint8_t bytesOfType[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    require(driver.device.capability >= 90, "the device has no tensor maps");
    require(map && reinterpret_cast<uintptr_t>(map) % 64 == 0 &&
                address % 16 == 0,
            "the map or the tensor is not aligned");
    require(0 <= type && type < std::ssize(bytesOfType) && 0 < rank &&
                rank <= TensorMap::maxRank && 0 <= swizzle && swizzle <= 3 &&
                0 <= promotion && promotion <= 3 && !interleave && !fill,
            "an argument is wrong, or not supported");
    TensorMap encoded{TensorMap::validMark,
                      static_cast<uint8_t>(rank),
                      bytesOfType[type],
                      static_cast<uint16_t>(16 << swizzle),
                      address,
                      {},
                      {},
                      {}};
    for (uint32_t axis = 0; axis < rank; ++axis) {
      encoded.sizes[axis] = sizes[axis];
      encoded.strides[axis] = axis ? strides[axis - 1] : 16;
      encoded.box[axis] = box[axis];
      require(sizes[axis] - 1 < 1ULL << 32 && box[axis] - 1 < 256 &&
                  steps[axis] == 1 && encoded.strides[axis] % 16 == 0 &&
                  encoded.strides[axis] < 1ULL << 40,
              "axis {0} is beyond the limits", axis);
    }
    uint32_t lineBytes = box[0] * encoded.elementBytes;
    require(swizzle ? lineBytes == encoded.swizzle : lineBytes % 16 == 0,
            "a line of {0} bytes does not suit the swizzle", lineBytes);
    std::memcpy(map, &encoded, sizeof encoded);
  });
}

// Streams and graphs

CUresult cuEventCreate(CUevent *event, unsigned /*flags*/) {
  return inContext(__func__, [&](Driver &, Context &context) {
    out(event) = context.events.add(Mark());
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return inContext(
      __func__,
      [&](Driver &, Context &context) { context.events.erase(event); },
      Acts::Always);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return inContext(__func__, [&](Driver &, Context &context) {
    context.events[event] = context.streams.mark(stream);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(flags == 0, "the flags are {0}", flags);
    context.streams.await(stream, context.events[event]);
  });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(stream && flags <= CU_STREAM_NON_BLOCKING, "an argument is wrong");
    *stream = context.streams.create(flags != CU_STREAM_NON_BLOCKING);
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return inContext(
      __func__,
      [&](Driver &, Context &context) { context.streams.destroy(stream); },
      Acts::Always);
}

CUresult cuStreamSynchronize(CUstream stream) {
  return inContext(
      __func__,
      [&](Driver &, Context &context) { context.streams.synchronize(stream); },
      Acts::Always);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "the mode is {0}",
            unsigned(mode));
    context.streams.beginCapture(stream, mode);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  auto end = [&](Driver &driver, Context &context) {
    out(graph) = 0;
    Graph captured = context.streams.endCapture(stream);
    if (!driver.isFailing())
      *graph = context.graphs.add(std::move(captured));
  };
  return inContext(__func__, end, Acts::Always);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph,
                                     unsigned long long flags) {
  return inContext(__func__, [&](Driver &, Context &context) {
    require(exec && flags == 0, "an argument is wrong");
    *exec = context.execs.add(context.graphs[graph]);
  });
}

CUresult cuGraphExecUpdate(CUgraphExec exec, CUgraph graph, void **culprit,
                           int *cause) {
  return inContext(__func__, [&](Driver &, Context &context) {
    constexpr int topologyChanged = 2;
    out(culprit) = nullptr;
    out(cause) = context.execs[exec].size() == context.graphs[graph].size()
                     ? 0
                     : topologyChanged;
    if (*cause)
      throw Failure(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    context.execs[exec] = context.graphs[graph];
  });
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  return inContext(__func__, [&](Driver &, Context &context) {
    context.streams.forbidCapture(stream);
    for (const Work &work : context.execs[exec])
      context.streams.submit(stream, work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return inContext(
      __func__,
      [&](Driver &, Context &context) { context.graphs.erase(graph); },
      Acts::Always);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return inContext(
      __func__, [&](Driver &, Context &context) { context.execs.erase(exec); },
      Acts::Always);
}
