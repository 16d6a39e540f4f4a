// The fixture of the stand-in's own tests.

#pragma once

#include "test/StandIn/StandIn.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <vector>

#define SUCCEEDS(...) REQUIRE((__VA_ARGS__) == CUDA_SUCCESS)

/// A current context and a stream. It checks that nothing else is left behind.
class TestGpu {
public:
  struct Shape {
    unsigned blocks = 1, threads = 32, sharedBytes = 0;
  };

  TestGpu() : liveBefore(stand_in_live_objects()) {
    REQUIRE_FALSE(llvm::sys::fs::createUniqueDirectory("stand-in", folder));
    stand_in_add_folder(folder.c_str());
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
    CHECK_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  CUresult tryLoad(const std::string &ir, const std::string &target = "sm_80") {
    std::string ptx = ".target " + target + "\n" + ir;
    std::ofstream(
        llvm::formatv("{0}/cuda-{1:x-16}.ll", folder, llvm::xxh3_64bits(ptx)))
        << ir;
    CUmodule module = 0;
    CUresult result = cuModuleLoadData(&module, ptx.c_str());
    if (result == CUDA_SUCCESS)
      modules.push_back(module);
    return result;
  }

  /// The IR of a kernel @k(%a, %b, %c), in which %t is the thread's index and
  /// %block the block's.
  static std::string kernelIR(const std::string &body,
                              const std::string &globals = "",
                              const std::string &attributes = "") {
    return globals + "\ndefine ptx_kernel void @k(ptr %a, ptr %b, ptr %c) " +
           attributes + R"( {
      entry:
        %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      )" + body +
           "\nret void\n}";
  }

  CUfunction kernel(const std::string &body, const std::string &globals = "",
                    const std::string &attributes = "") {
    SUCCEEDS(tryLoad(kernelIR(body, globals, attributes)));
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
  llvm::SmallString<64> folder;
  std::vector<CUdeviceptr> buffers;
  std::vector<CUmodule> modules;
};

using Ints = std::vector<int32_t>;

template <typename T = int32_t, typename Function>
std::vector<T> tabulate(int count, Function function) {
  std::vector<T> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i)
    values.push_back(static_cast<T>(function(i)));
  return values;
}
