// Runs the threads of a launch.
//
// Blocks run one at a time. Within a block, a warp runs for as long as it can,
// which is up to the next barrier; within a warp, a lane runs up to the next
// operation that involves others. No GPU lets threads drift further apart, and
// every order is drawn anew, so a missing barrier shows as a wrong result.

#pragma once

#include "test/StandIn/Failure.h"
#include "test/StandIn/Thread.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <random>

namespace onnxc::standin {

inline uint64_t volume(Dim3 size) {
  return uint64_t(size[0]) * size[1] * size[2];
}

inline std::string toString(Dim3 point) {
  return llvm::formatv("({0}, {1}, {2})", point[0], point[1], point[2]);
}

struct Launch {
  Dim3 grid, block;
  uint64_t sharedBytes, localBytes;
  bool flushesDenormals;
  std::vector<uint64_t> arguments;
};

/// At most one may exist at a time.
class Grid {
public:
  Grid(Device &device, const Launch &launch, uint32_t seed);
  Grid(const Grid &) = delete;
  ~Grid();

  /// Runs each block with the code that `nextEntry` then gives. Throws the
  /// first fault.
  void run(llvm::function_ref<Entry *()> nextEntry);

  /// For the hooks, on the running thread's fiber.
  void wait(Thread &thread) { thread.switchTo(scheduler); }
  template <typename Action>
  auto orFault(Thread &thread, Action action);

private:
  static void threadBody(Fiber &scheduler, Fiber &self);

  void runBlock(Dim3 index);
  void runWarp(Thread *warp);
  void resume(Thread &thread);
  bool tryWarpOperation(Thread &thread);
  bool passBarrier();

  Device &device;
  const Launch &launch;
  Entry *entry = nullptr;
  std::mt19937 random;

  /// Whole warps, of which the first `numThreads` lanes are present.
  std::vector<Thread> threads;
  uint32_t numThreads;
  std::vector<uint32_t> laneOrder;
  std::vector<char> sharedMemory, localMemory;

  Fiber scheduler;
  std::optional<Failure> fault;
};

} // namespace onnxc::standin
