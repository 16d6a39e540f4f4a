#include "test/StandIn/Kernel.h"

#include "test/StandIn/Ptx/Failure.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/xxhash.h"

#include <cstring>

namespace onnxc::standin {

Kernel::Kernel(Device &device, const ParsedModule &module, const Entry &entry,
               const llvm::StringMap<uint64_t> &addresses)
    : device(device), entry(entry), program(module, entry, addresses),
      dynamicSharedLimit(defaultSharedLimit - program.staticSharedBytes) {
  auto limit = [](const char *what, uint64_t bytes, uint64_t most) {
    if (bytes > most)
      fail(CUDA_ERROR_INVALID_PTX, "{0} bytes of {1} are over the limit of {2}",
           bytes, what, most);
  };
  limit("parameters", program.parameterBytes, 4096);
  limit("static shared memory", program.staticSharedBytes, defaultSharedLimit);
  limit("local memory", program.localBytes, 512 << 10);
}

void Kernel::setDynamicSharedLimit(int64_t bytes) {
  int64_t most = device.model().sharedLimit - program.staticSharedBytes;
  require(0 <= bytes && bytes <= most,
          "{0} asks for {1} bytes of dynamic shared memory, and can have {2}",
          entry.name, bytes, most);
  dynamicSharedLimit = bytes;
}

static uint64_t volume(Dim3 size) {
  return uint64_t{size[0]} * size[1] * size[2];
}

static std::string toString(Dim3 size) {
  return llvm::formatv("({0}, {1}, {2})", size[0], size[1], size[2]);
}

static bool isWithin(Dim3 size, Dim3 limit) {
  return volume(size) && std::ranges::equal(size, limit, std::less_equal());
}

Launch Kernel::prepare(Dim3 grid, Dim3 block, uint64_t dynamicSharedBytes,
                       void **parameters) const {
  require(isWithin(grid, {INT32_MAX, 65535, 65535}), "{0} has a grid of {1}",
          entry.name, toString(grid));
  require(isWithin(block, {1024, 1024, 64}) &&
              volume(block) <= entry.maxThreads,
          "{0} has blocks of {1}, and can have {2} threads", entry.name,
          toString(block), entry.maxThreads);
  Dim3 required = entry.requiredBlock.value_or(block);
  require(block == required, "{0} has blocks of {1}, and requires {2}",
          entry.name, toString(block), toString(required));
  require(dynamicSharedBytes <= dynamicSharedLimit,
          "{0} has {1} bytes of dynamic shared memory, and its limit is {2}",
          entry.name, dynamicSharedBytes, dynamicSharedLimit);

  std::vector<char> arguments(program.parameterBytes);
  for (auto [i, parameter] : llvm::enumerate(entry.parameters)) {
    require(parameters && parameters[i], "{0} lacks argument {1}", entry.name,
            i);
    std::memcpy(&arguments[program.parameterOffsets[i]], parameters[i],
                parameter.bytes);
  }
  return {grid, block, program.staticSharedBytes + dynamicSharedBytes,
          std::move(arguments)};
}

/// The orders of blocks and warps differ between launches, yet repeat when a
/// test does.
void Kernel::run(const Launch &launch) {
  std::minstd_rand random(llvm::xxh3_64bits(entry.name) + numLaunches++);
  auto order = llvm::to_vector(llvm::seq(volume(launch.grid)));
  if (device.countedBlocks)
    order.truncate(std::min<uint64_t>(order.size(), device.countedBlocks));
  std::ranges::shuffle(order, random);
  Block block(device.memory, program, launch,
              device.countedBlocks ? &device.counts[entry.name.str()]
                                   : nullptr);
  device.memory.startLaunch();
  for (uint64_t index : order) {
    auto [across, down, deep] = launch.grid;
    Dim3 position{static_cast<uint32_t>(index % across),
                  static_cast<uint32_t>(index / across % down),
                  static_cast<uint32_t>(index / across / down)};
    try {
      block.run(position, random);
    } catch (const Failure &failure) {
      fail(failure.code, "kernel {0}, block {1}: {2}", entry.name,
           toString(position), failure.what());
    }
  }
}

} // namespace onnxc::standin
