// A block of threads as it runs. The lanes of a warp that are at the same
// instruction execute it together, and those that lag behind go first.

#pragma once

#include "test/StandIn/Ptx/Memory.h"
#include "test/StandIn/Ptx/SharedMemory.h"

#include <bit>
#include <deque>
#include <map>
#include <random>

namespace onnxc::standin {

class Block;

template <typename Body>
void forEachLane(Mask lanes, Body body) {
  for (; lanes; lanes &= lanes - 1)
    body(static_cast<unsigned>(std::countr_zero(lanes)));
}

struct Launch {
  Dim3 grid, block;
  uint64_t sharedBytes;
  std::vector<char> parameters;
};

/// What a kernel's warps have done. A request is one warp's access.
struct Counts {
  uint64_t instructions = 0, sharedRequests = 0, bankConflicts = 0,
           globalRequests = 0, sectors = 0, globalBytes = 0;
};

/// Bytes of shared memory that a `cp.async` has yet to deliver.
struct PendingCopy {
  uint64_t address;
  uint32_t size, lane, group;
};

/// The `wgmma`s between two commits.
struct ProductGroup {
  std::vector<Register> registers;
  /// Each 16 bytes that they read, and who had written those.
  std::vector<std::pair<uint64_t, Stamp>> factors;
};

struct Warp {
  Lanes &operator[](Register r) { return registers[r]; }
  const Lanes &operator[](Register r) const { return registers[r]; }
  void assign(Register to, const Lanes &values, Mask active) {
    if (active == ~Mask())
      registers[to] = values;
    else
      forEachLane(active,
                  [&](unsigned lane) { registers[to][lane] = values[lane]; });
  }
  Mask lanesWhere(Register predicate) const;

  /// The host's bytes for an access by one lane.
  const char *read(Space space, unsigned lane, uint64_t address, uint64_t size);
  char *write(Space space, unsigned lane, uint64_t address, uint64_t size);
  char *update(Space space, unsigned lane, uint64_t address, uint64_t size);
  /// Adds a request to the counts, if they are wanted.
  void count(Space space, const Lanes &addresses, Mask active,
             unsigned size) const;

  Stamp stamp(unsigned lane) const {
    return {clock[index] + 1, index, static_cast<uint16_t>(lane)};
  }
  /// Ends an epoch, and gives all that the warp has done or knows to be done.
  const Clock &release() {
    ++clock[index];
    return clock;
  }

  Block *block;
  uint16_t index;
  std::vector<Lanes> registers;
  /// The last warp of a block may be short.
  Mask present;

  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t position;
    Mask lanes;
    bool isWaiting = false;
  };
  SmallVector<Path> paths = {};
  Clock clock = {};
  /// While it is at a barrier: the round in which it has arrived.
  std::optional<uint64_t> awaitedRound = {};

  std::vector<PendingCopy> copies = {};
  std::array<uint32_t, warpSize> copyGroups = {};
  /// The last is not committed yet.
  std::deque<ProductGroup> products = {};
  /// For each register, how many `wgmma`s in flight use it.
  std::vector<uint16_t> usesInFlight = {};
  uint64_t numInFlight = 0;
  bool hasFencedProducts = false;
};

struct Barrier {
  uint64_t round = 0;
  uint32_t arrived = 0, votes = 0, lastArrived = 0, lastVotes = 0;
  Clock gathered = {}, released = {};
};

struct MBarrier {
  uint16_t agent = 0;
  uint32_t phase = 0;
  int64_t expected = 0, pending = 0, pendingBytes = 0;
  Clock gathered = {}, released = {};
};

class Block {
public:
  /// `counts` may be null.
  Block(Memory &memory, const Program &program, Launch launch, Counts *counts);

  /// Throws the first fault. The warps take turns in a random order.
  void run(Dim3 position, std::minstd_rand &random);

  Memory &memory;
  const Program &program;
  Launch launch;
  Counts *const counts;
  const uint32_t numThreads;

  SharedMemory shared;
  std::vector<char> local;
  std::array<Barrier, 16> barriers;
  std::map<uint64_t, MBarrier> mbarriers;

private:
  void start(Warp &warp, Dim3 position) const;
  /// Runs it until all its lanes wait. Returns whether any has moved.
  bool advance(Warp &warp);
  bool follow(Warp &warp, size_t path);
  [[noreturn]] void reportDeadlock() const;

  std::vector<Warp> warps;
};

} // namespace onnxc::standin
