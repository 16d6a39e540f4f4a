// The fixture of the stand-in's own tests.

#pragma once

#include "test/StandIn/StandIn.h"

#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#define SUCCEEDS(...) REQUIRE((__VA_ARGS__) == CUDA_SUCCESS)

/// A current context and a stream. It checks that nothing else is left behind.
class TestGpu {
public:
  struct Shape {
    unsigned blocks = 1, threads = 32, sharedBytes = 0;
  };

  TestGpu() : liveBefore(stand_in_live_objects()) {
    stand_in_set_device(8, 6, 1 << 30);
    SUCCEEDS(cuInit(0));
    SUCCEEDS(cuDevicePrimaryCtxRetain(&context, 0));
    SUCCEEDS(cuCtxPushCurrent_v2(context));
    SUCCEEDS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  }

  ~TestGpu() {
    for (CUdeviceptr buffer : buffers)
      cuMemFree_v2(buffer);
    for (CUmodule module : modules)
      cuModuleUnload(module);
    cuStreamDestroy_v2(stream);
    cuCtxPopCurrent_v2(nullptr);
    cuDevicePrimaryCtxRelease_v2(0);
    CHECK(stand_in_live_objects() == liveBefore);
  }

  CUresult tryLoad(const std::string &entry,
                   const std::string &target = "sm_80") {
    CUmodule module = 0;
    CUresult result =
        cuModuleLoadData(&module, (".target " + target + "\n" + entry).c_str());
    if (result == CUDA_SUCCESS)
      modules.push_back(module);
    return result;
  }

  /// A kernel `k` with the pointers %a, %b and %c. %t is the thread's index, %s
  /// the start of shared memory, and %own and %at its word there and in %a.
  static std::string entryOf(const std::string &body,
                             const std::string &directives = "") {
    return R"(.extern .shared .align 1024 .b8 shared[];
      .entry k(.param .u64 first, .param .u64 second, .param .u64 third))" +
           directives + R"( {
        .reg .b64 %a, %b, %c, %at, %d<4>;
        .reg .b32 %t, %s, %own, %r<8>;
        .reg .pred %p;
        ld.param.u64 %a, [first]; ld.param.u64 %b, [second]; ld.param.u64 %c, [third];
        mov.u32 %t, %tid.x; mov.u32 %s, shared;
        mad.lo.u32 %own, %t, 4, %s; mad.wide.u32 %at, %t, 4, %a;
      )" + body +
           "}";
  }

  CUfunction kernel(const std::string &body, const std::string &directives = "",
                    const std::string &target = "sm_80") {
    SUCCEEDS(tryLoad(entryOf(body, directives), target));
    CUfunction function = 0;
    SUCCEEDS(cuModuleGetFunction(&function, modules.back(), "k"));
    return function;
  }

  CUresult launch(CUfunction function, Shape shape, CUdeviceptr a = 0,
                  CUdeviceptr b = 0, CUdeviceptr c = 0) const {
    void *parameters[] = {&a, &b, &c};
    return cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1,
                          shape.sharedBytes, stream, parameters, nullptr);
  }

  /// Launches, and returns what the synchronization does.
  template <typename... Buffers>
  CUresult run(CUfunction function, Shape shape, Buffers... buffers) const {
    SUCCEEDS(launch(function, shape, buffers...));
    return cuStreamSynchronize(stream);
  }

  CUdeviceptr allocate(size_t bytes) {
    SUCCEEDS(cuMemAlloc_v2(&buffers.emplace_back(), bytes));
    return buffers.back();
  }

  template <typename T>
  CUdeviceptr bufferOf(const std::vector<T> &values) {
    size_t bytes = values.size() * sizeof(T);
    CUdeviceptr buffer = allocate(bytes);
    SUCCEEDS(cuMemcpyHtoDAsync_v2(buffer, values.data(), bytes, stream));
    return buffer;
  }

  template <typename T = int32_t>
  std::vector<T> read(CUdeviceptr buffer, size_t count) const {
    std::vector<T> values(count);
    SUCCEEDS(
        cuMemcpyDtoHAsync_v2(values.data(), buffer, count * sizeof(T), stream));
    SUCCEEDS(cuStreamSynchronize(stream));
    return values;
  }

  CUcontext context = 0;
  CUstream stream = 0;

private:
  int64_t liveBefore;
  std::vector<CUdeviceptr> buffers;
  std::vector<CUmodule> modules;
};

using Ints = std::vector<int32_t>;
