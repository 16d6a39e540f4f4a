// A block's shared memory, which knows who has touched each byte, and when.
//
// Races are found with vector clocks. An *agent* is a warp, or the copies that
// complete on one mbarrier. Two accesses are ordered if one thread makes both,
// or if the second warp has since synchronized with the first agent. For two
// lanes of a warp, that is the warp with itself.

#pragma once

#include "test/StandIn/Ptx/Program.h"

namespace onnxc::standin {

constexpr unsigned maxWarps = 32, maxAgents = 64;

/// For each agent, the last of its epochs that is known to be over.
struct Clock : std::array<uint32_t, maxAgents> {
  void join(const Clock &other) {
    for (unsigned agent = 0; agent < maxAgents; ++agent)
      (*this)[agent] = std::max((*this)[agent], other[agent]);
  }
};

/// An access. Its epoch is zero if there has been none.
struct Stamp {
  /// The epoch of a `cp.async` until its thread waits for it.
  static constexpr uint32_t inFlight = UINT32_MAX;
  /// The lane of an access that a warp makes as a whole.
  static constexpr uint16_t allLanes = warpSize;

  bool operator==(const Stamp &) const = default;

  uint32_t epoch = 0;
  uint16_t agent = 0, lane = 0;
};

class SharedMemory {
public:
  void reset(uint64_t size);

  /// These fail unless the access is aligned, in bounds, and ordered after
  /// those that it conflicts with. `known` is the clock of the warp.
  const char *read(uint64_t address, uint64_t size, Stamp by,
                   const Clock &known);
  char *write(uint64_t address, uint64_t size, Stamp by, const Clock &known);
  /// Atomic operations are taken to be ordered.
  char *update(uint64_t address, uint64_t size);
  /// Ends a write that was in flight.
  void complete(uint64_t address, uint64_t size, Stamp by);

  Stamp lastWrite(uint64_t address) { return cellsAt(address, 1)->write; }

private:
  /// Of the reads it keeps the last, and the last by another warp or lane.
  struct Cell {
    Stamp write, read, otherRead;
  };
  Cell *cellsAt(uint64_t address, uint64_t size);

  std::vector<char> bytes;
  std::vector<Cell> cells;
};

/// How many more turns the banks take for a warp's access than they would with
/// no conflict.
unsigned bankConflictsOf(const Lanes &addresses, Mask active, unsigned size);

} // namespace onnxc::standin
