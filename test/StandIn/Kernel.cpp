#include "test/StandIn/Kernel.h"

#include "llvm/Support/xxhash.h"

#include <cstring>

namespace onnxc::standin {

Kernel::Kernel(Device &device, RetargetedKernel retargeted)
    : device(device), ir(std::move(retargeted)),
      dynamicSharedLimit(defaultSharedLimit - ir.staticSharedBytes) {
  auto limit = [](const char *what, uint64_t bytes, uint64_t most) {
    if (bytes > most)
      fail(CUDA_ERROR_INVALID_PTX, "{0} bytes of {1} are over the limit of {2}",
           bytes, what, most);
  };
  uint64_t parameterBytes = 0;
  for (unsigned size : ir.parameterBytes)
    parameterBytes = llvm::alignTo(parameterBytes, size) + size;
  limit("parameters", parameterBytes, 4096);
  limit("static shared memory", ir.staticSharedBytes, defaultSharedLimit);
  limit("local memory", ir.localBytes, 512 << 10);
}

void Kernel::setDynamicSharedLimit(int64_t bytes) {
  int64_t most = device.model().sharedLimit - ir.staticSharedBytes;
  require(0 <= bytes && bytes <= most,
          "{0} asks for {1} bytes of dynamic shared memory, and can have {2}",
          name(), bytes, most);
  dynamicSharedLimit = bytes;
}

static bool isWithin(Dim3 size, Dim3 limit) {
  return volume(size) && std::ranges::equal(size, limit, std::less_equal());
}

Launch Kernel::prepare(Dim3 grid, Dim3 block, uint64_t dynamicSharedBytes,
                       void **parameters) const {
  require(isWithin(grid, {INT32_MAX, 65535, 65535}), "{0} has a grid of {1}",
          name(), toString(grid));
  require(isWithin(block, {1024, 1024, 64}) && volume(block) <= ir.maxThreads,
          "{0} has blocks of {1}, and can have {2} threads", name(),
          toString(block), ir.maxThreads);
  Dim3 required = ir.requiredBlock.value_or(block);
  require(block == required, "{0} has blocks of {1}, and requires {2}", name(),
          toString(block), toString(required));
  require(dynamicSharedBytes <= dynamicSharedLimit,
          "{0} has {1} bytes of dynamic shared memory, and its limit is {2}",
          name(), dynamicSharedBytes, dynamicSharedLimit);

  std::vector<uint64_t> arguments(ir.parameterBytes.size());
  for (auto [i, size] : llvm::enumerate(ir.parameterBytes)) {
    if (!parameters || !parameters[i])
      fail(CUDA_ERROR_INVALID_VALUE, "{0} lacks argument {1}", name(), i);
    std::memcpy(&arguments[i], parameters[i], size);
  }
  return {grid,
          block,
          ir.staticSharedBytes + dynamicSharedBytes,
          ir.localBytes,
          ir.flushesDenormals,
          std::move(arguments)};
}

/// Most kernels in tests run for less time than they take to compile. So each
/// starts with quick code, and is optimized once it has run for about as long
/// as optimizing will take. `since` is when its running time was last counted.
void Kernel::updateCode(Clock::time_point &since) {
  constexpr int costOfOptimizing = 8;
  if (code.entry && !patience)
    return;
  Clock::time_point now = Clock::now();
  if (!code.entry) {
    code = compileForHost(*ir.entry, Effort::Quick, device.memory);
    since = Clock::now();
    patience = costOfOptimizing * (since - now);
    return;
  }
  *patience -= now - std::exchange(since, now);
  if (patience->count() < 0) {
    code = compileForHost(*ir.entry, Effort::Optimized, device.memory);
    patience.reset();
  }
}

void Kernel::run(const Launch &launch) {
  // The orders differ between launches, yet repeat when a test does.
  uint32_t seed = llvm::xxh3_64bits(name()) + numLaunches++;
  Clock::time_point since = Clock::now();
  try {
    Grid(device, launch, seed).run([&] {
      updateCode(since);
      return code.entry;
    });
    updateCode(since);
  } catch (const Failure &failure) {
    fail(failure.code, "kernel {0}: {1}", name(), failure.what());
  }
}

} // namespace onnxc::standin
