#include "test/StandIn/TestGpu.h"

#include <thread>

constexpr const char *incrementA = "red.global.add.u32 [%a], 1;";

TEST_CASE_METHOD(TestGpu, "work waits for a synchronization") {
  Ints source = {5}, result = {0, 0};
  CUdeviceptr buffer = allocate(8);
  SUCCEEDS(cuMemcpyHtoDAsync_v2(buffer, source.data(), 4, stream));
  source[0] = 0;
  SUCCEEDS(launch(kernel(incrementA), {}, buffer));

  // The legacy stream does not wait for one that is non-blocking.
  SUCCEEDS(cuMemcpyDtoH_v2(result.data(), buffer, 4));
  SUCCEEDS(cuMemcpyDtoHAsync_v2(result.data(), buffer, 8, stream));
  CHECK(result == Ints{-1, 0});
  SUCCEEDS(cuStreamSynchronize(stream));
  CHECK(result == Ints{37, -1});

  SUCCEEDS(cuMemcpyHtoD_v2(buffer, source.data(), 4));
  CHECK(read(buffer, 1) == Ints{37});
  SUCCEEDS(cuStreamSynchronize(0));
  CHECK(read(buffer, 1) == Ints{0});
}

TEST_CASE_METHOD(TestGpu, "a graph runs only when it is launched") {
  CUdeviceptr buffer = bufferOf(Ints{0, 0});
  CUfunction increment = kernel(incrementA);
  CUgraph graph = 0;
  CUgraphExec exec = 0;
  SUCCEEDS(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  SUCCEEDS(cuMemcpyDtoDAsync_v2(buffer + 4, buffer, 4, stream));
  SUCCEEDS(launch(increment, {}, buffer));
  SUCCEEDS(cuStreamEndCapture(stream, &graph));
  SUCCEEDS(cuGraphInstantiateWithFlags(&exec, graph, 0));
  SUCCEEDS(cuGraphDestroy(graph));
  CHECK(read(buffer, 2) == Ints{0, 0});

  SUCCEEDS(cuGraphLaunch(exec, stream));
  SUCCEEDS(cuGraphLaunch(exec, stream));
  SUCCEEDS(cuGraphExecDestroy(exec));
  CHECK(read(buffer, 2) == Ints{64, 32});
  CHECK(cuGraphLaunch(exec, stream) == CUDA_ERROR_INVALID_HANDLE);
}

TEST_CASE_METHOD(TestGpu, "allocating or synchronizing ruins a capture") {
  CUdeviceptr buffer = 0;
  CUgraph graph = 0;
  for (bool allocates : {false, true}) {
    SUCCEEDS(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(
        (allocates ? cuMemAlloc_v2(&buffer, 4) : cuStreamSynchronize(stream)) ==
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CHECK(cuStreamEndCapture(stream, &graph) ==
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_CASE_METHOD(TestGpu, "a module must suit the device and the stand-in") {
  CUmodule module = 0;
  CHECK(cuModuleLoadData(&module, "\177ELF") == CUDA_ERROR_NO_BINARY_FOR_GPU);
  CHECK(tryLoad(entryOf(""), "sm_90") == CUDA_ERROR_INVALID_PTX);
  CHECK(tryLoad(entryOf("add.s32 %t, %t,")) == CUDA_ERROR_INVALID_PTX);
  CHECK(tryLoad(entryOf("wgmma.fence.sync.aligned;")) ==
        CUDA_ERROR_NOT_SUPPORTED);
  CHECK(tryLoad(entryOf("add.sat.s32 %t, %t, 1;")) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(std::string(stand_in_last_fault())
            .ends_with("not implemented with .sat"));
}

TEST_CASE_METHOD(TestGpu, "a stream waits for an event, and for no more") {
  CUdeviceptr buffer = bufferOf(Ints{0});
  SUCCEEDS(cuStreamSynchronize(stream));
  CUevent event = 0;
  SUCCEEDS(cuEventCreate(&event, 0));
  SUCCEEDS(cuMemsetD8Async(buffer, 1, 1, 0));
  SUCCEEDS(cuEventRecord(event, 0));
  SUCCEEDS(cuMemsetD8Async(buffer, 2, 1, 0));
  CHECK(read(buffer, 1) == Ints{0});
  SUCCEEDS(cuStreamWaitEvent(stream, event, 0));
  CHECK(read(buffer, 1) == Ints{1});
  SUCCEEDS(cuEventDestroy_v2(event));
}

TEST_CASE_METHOD(TestGpu, "a launch must be within the limits") {
  CUfunction empty = kernel("", ".maxntid 64");
  for (Shape shape : {Shape{0, 1}, {1, 65}, {1, 1, (48 << 10) + 1}})
    CHECK(launch(empty, shape) == CUDA_ERROR_INVALID_VALUE);
  auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  CHECK(cuFuncSetAttribute(empty, limit, 100 << 10) ==
        CUDA_ERROR_INVALID_VALUE);
  SUCCEEDS(cuFuncSetAttribute(empty, limit, 99 << 10));
  SUCCEEDS(run(empty, {1, 64, 99 << 10}));
}

TEST_CASE_METHOD(TestGpu, "memory is bounded, and needs a current context") {
  CUdeviceptr buffer = 0;
  CHECK(cuMemAlloc_v2(&buffer, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemAlloc_v2(&buffer, (1 << 30) + 1) == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(cuMemsetD8Async(allocate(4), 0, 5, stream) == CUDA_ERROR_INVALID_VALUE);
  CUresult elsewhere = CUDA_SUCCESS;
  std::thread([&] { elsewhere = cuMemAlloc_v2(&buffer, 4); }).join();
  CHECK(elsewhere == CUDA_ERROR_INVALID_CONTEXT);

  stand_in_high_water();
  SUCCEEDS(cuMemAlloc_v2(&buffer, 100));
  SUCCEEDS(cuMemFree_v2(buffer));
  CHECK(stand_in_high_water() == 104);
  CHECK(stand_in_high_water() == 4);
}

TEST_CASE_METHOD(TestGpu, "a call that is made to fail leaks nothing") {
  int64_t live = stand_in_live_objects(), calls = stand_in_count(nullptr);
  CUdeviceptr buffer = 0;
  stand_in_fail_call(1);
  CHECK(cuMemAlloc_v2(&buffer, 4) == CUDA_ERROR_OUT_OF_MEMORY);
  stand_in_fail_call(2);
  SUCCEEDS(cuMemAlloc_v2(&buffer, 4));
  CHECK(stand_in_live_objects() == live + 1);
  CHECK(cuMemFree_v2(buffer) == CUDA_ERROR_UNKNOWN);
  CHECK(stand_in_live_objects() == live);
  CHECK(stand_in_count(nullptr) == calls + 3);
}

TEST_CASE("releasing the context does not hide a leak") {
  int64_t live = stand_in_live_objects();
  CUcontext context = 0;
  CUstream stream = 0;
  stand_in_set_device(0, 0, 0);
  CHECK(cuInit(0) == CUDA_ERROR_NO_DEVICE);
  stand_in_set_device(7, 5, 1 << 20);
  SUCCEEDS(cuInit(0));
  SUCCEEDS(cuDevicePrimaryCtxRetain(&context, 0));
  SUCCEEDS(cuCtxPushCurrent_v2(context));
  SUCCEEDS(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  CHECK(stand_in_live_objects() == live + 3);
  SUCCEEDS(cuCtxPopCurrent_v2(nullptr));
  SUCCEEDS(cuDevicePrimaryCtxRelease_v2(0));
  CHECK(stand_in_live_objects() == live + 1);
}
