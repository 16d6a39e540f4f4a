#include "test/StandIn/Grid.h"

#include "test/StandIn/Operations.h"
#include "llvm/ADT/ScopeExit.h"

#include <cstring>
#include <numeric>
#include <span>
#include <xmmintrin.h>

namespace onnxc::standin {

using State = Thread::State;

/// Never destroyed, because a program may use the GPU while it exits.
static StackPool &stackPool() {
  static StackPool &pool = *new StackPool;
  return pool;
}

/// Visits 0 to n - 1 in a random order. 0 is never first of several, for it is
/// so often the one that the others should have waited for.
template <typename Visit>
static void visitShuffled(uint64_t n, std::mt19937 &random, Visit visit) {
  if (n == 1)
    return visit(0);
  uint64_t i = 1 + random() % (n - 1), stride = 1 + random() % (n - 1);
  while (std::gcd(stride, n) != 1)
    ++stride;
  for (uint64_t left = n; left; --left, i = (i + stride) % n)
    visit(i);
}

static Dim3 pointAt(uint64_t index, Dim3 size) {
  return {uint32_t(index % size[0]), uint32_t(index / size[0] % size[1]),
          uint32_t(index / size[0] / size[1])};
}

static bool waitsWith(const Thread &thread, const Thread &other) {
  return thread.state == State::Waiting && thread.site == other.site;
}

static std::string describeWait(const Thread &thread) {
  std::string text = "thread " + toString(thread.tid);
  if (thread.state != State::Waiting)
    return text + " has exited";
  return llvm::formatv(
      "{0} waits at {1} (call {2})", text,
      llvm::Intrinsic::getBaseName(thread.operation->intrinsic), thread.site);
}

/// The lanes that `thread`'s warp operation needs.
static uint32_t maskOf(const Thread &thread) {
  return thread.operation->scope == Scope::Members ? thread.operands[0] : ~0U;
}

/// A lane that `thread`'s warp operation needs and does not have.
static const Thread *findStraggler(Thread &thread) {
  uint32_t mask = maskOf(thread);
  for (const Thread &lane : std::span(warpOf(thread), warpSize))
    if ((mask >> lane.laneid & 1) && lane.state != State::Absent &&
        (!waitsWith(lane, thread) || maskOf(lane) != mask))
      return &lane;
  return nullptr;
}

Grid::Grid(Device &device, const Launch &launch, uint32_t seed)
    : device(device), launch(launch), random(seed),
      threads(llvm::alignTo(volume(launch.block), warpSize)),
      numThreads(volume(launch.block)), sharedMemory(launch.sharedBytes),
      localMemory(launch.localBytes * threads.size()) {
  for (auto [index, thread] : llvm::enumerate(threads)) {
    thread.tid = pointAt(index, launch.block);
    thread.ntid = launch.block;
    thread.nctaid = launch.grid;
    thread.laneid = index % warpSize;
    thread.warpsize = warpSize;
    thread.grid = this;
    thread.device = &device;
    thread.localMemory = localMemory.data() + index * launch.localBytes;
  }
  device.memory.regions[Memory::sharedSlot] = {sharedMemory.data(),
                                               sharedMemory.size()};
}

Grid::~Grid() {
  for (Thread &thread : threads)
    if (thread.stack)
      stackPool().giveBack(thread.stack);
  device.memory.regions[Memory::sharedSlot] = {};
  device.memory.regions[Memory::localSlot] = {};
}

void Grid::run(llvm::function_ref<Entry *()> nextEntry) {
  // The calling thread's floating-point mode is not the GPU's.
  constexpr unsigned ieeeMode = 0x1F80, flushingMode = 0x9FC0;
  auto restoreMode =
      llvm::make_scope_exit([mode = _mm_getcsr()] { _mm_setcsr(mode); });
  _mm_setcsr(launch.flushesDenormals ? flushingMode : ieeeMode);

  visitShuffled(volume(launch.grid), random, [&](uint64_t index) {
    entry = nextEntry();
    Dim3 block = pointAt(index, launch.grid);
    try {
      runBlock(block);
    } catch (const Failure &failure) {
      fail(failure.code, "block {0}: {1}", toString(block), failure.what());
    }
  });
}

void Grid::runBlock(Dim3 index) {
  llvm::fill(sharedMemory, char(poisonByte));
  llvm::fill(localMemory, char(poisonByte));
  for (Thread &thread : std::span(threads).first(numThreads)) {
    thread.ctaid = index;
    thread.state = State::Ready;
    thread.copies.clear();
  }
  do {
    laneOrder.clear();
    visitShuffled(warpSize, random,
                  [&](uint32_t lane) { laneOrder.push_back(lane); });
    visitShuffled(threads.size() / warpSize, random,
                  [&](uint64_t warp) { runWarp(&threads[warp * warpSize]); });
  } while (passBarrier());
}

/// Runs a warp until each of its lanes has exited or waits at a barrier.
void Grid::runWarp(Thread *warp) {
  for (bool progressed = true; progressed;) {
    for (uint32_t lane : laneOrder)
      if (warp[lane].state == State::Ready)
        resume(warp[lane]);

    progressed = false;
    Thread *stuck = nullptr;
    for (Thread &lane : std::span(warp, warpSize)) {
      if (lane.state != State::Waiting || lane.operation->scope == Scope::Block)
        continue;
      if (tryWarpOperation(lane))
        progressed = true;
      else
        stuck = &lane;
    }
    if (stuck && !progressed)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "{0} with the mask {1:x}, but {2}",
           describeWait(*stuck), maskOf(*stuck),
           describeWait(*findStraggler(*stuck)));
  }
}

void Grid::threadBody(Fiber &scheduler, Fiber &self) {
  auto &thread = static_cast<Thread &>(self);
  thread.grid->entry(&thread, thread.grid->launch.arguments.data());
  thread.state = State::Exited;
  self.switchTo(scheduler);
}

void Grid::resume(Thread &thread) {
  if (!thread.stack) {
    thread.stack = stackPool().take();
    thread.prepare(threadBody, thread.stack);
  }
  device.memory.regions[Memory::localSlot] = {thread.localMemory,
                                              launch.localBytes};
  scheduler.switchTo(thread);
  if (fault)
    fail(fault->code, "thread {0}: {1}", toString(thread.tid), fault->what());
  if (thread.state == State::Exited)
    stackPool().giveBack(std::exchange(thread.stack, nullptr));
}

/// Carries out the operation that `thread` waits at, if all its lanes are
/// there.
bool Grid::tryWarpOperation(Thread &thread) {
  std::span warp(warpOf(thread), warpSize);
  uint32_t mask = maskOf(thread);
  if (!(mask >> thread.laneid & 1))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "{0}, but is not in the mask {1:x}",
         describeWait(thread), mask);
  if (thread.operation->scope == Scope::Warp &&
      warp.back().state == State::Absent)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "{0}, but its warp is not whole",
         describeWait(thread));
  if (findStraggler(thread))
    return false;

  thread.operation->execute(thread);
  for (Thread &lane : warp)
    if ((mask >> lane.laneid & 1) && lane.state == State::Waiting)
      lane.state = State::Ready;
  return true;
}

/// Lets the block past the barrier that it waits at. False if it has finished.
bool Grid::passBarrier() {
  auto present = std::span(threads).first(numThreads);
  auto waiter = std::ranges::find(present, State::Waiting, &Thread::state);
  if (waiter == present.end())
    return false;
  for (Thread &thread : present)
    if (!waitsWith(thread, *waiter))
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "{0}, but {1}",
           describeWait(*waiter), describeWait(thread));
  for (Thread &thread : present)
    thread.state = State::Ready;
  return true;
}

/// An exception cannot pass through generated code, so a failure is handed to
/// the scheduler, which abandons the fiber.
template <typename Action>
auto Grid::orFault(Thread &thread, Action action) {
  try {
    return action();
  } catch (const Failure &failure) {
    fault = failure;
  }
  wait(thread);
  llvm_unreachable("a thread was resumed after a fault");
}

char *hooks::translate(Registers *registers, uint64_t address, uint64_t size,
                       uint32_t alignment, uint32_t isStore) {
  auto &thread = static_cast<Thread &>(*registers);
  if (size == 0)
    return nullptr;
  return thread.grid->orFault(thread, [&] {
    return thread.device->memory.resolve(isStore ? "store" : "load", address,
                                         size, alignment);
  });
}

char *hooks::translateShared(Registers *registers, uint32_t address,
                             uint64_t size, uint32_t alignment,
                             uint32_t isStore) {
  return translate(registers, Memory::sharedWindow + int32_t(address), size,
                   alignment, isStore);
}

void hooks::perform(Registers *registers, const Operation *operation,
                    uint32_t site) {
  auto &thread = static_cast<Thread &>(*registers);
  if (operation->scope == Scope::Thread)
    return thread.grid->orFault(thread, [&] { operation->execute(thread); });
  thread.state = State::Waiting;
  thread.operation = operation;
  thread.site = site;
  thread.grid->wait(thread);
}

void hooks::trap(Registers *registers, const char *reason) {
  auto &thread = static_cast<Thread &>(*registers);
  thread.grid->orFault(
      thread, [&] { throw Failure(CUDA_ERROR_LAUNCH_FAILED, reason); });
}

} // namespace onnxc::standin
