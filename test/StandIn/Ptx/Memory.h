// The device's address space.
//
// It is cut into slots of 2^40 bytes, each of which holds at most one region:
// an allocation, or the window through which a generic address reaches shared
// memory, local memory or the parameters.
//
//   address = (slot << 40) + origin + offset
//
// One look-up in a table thus bounds an access and finds the host's bytes
// behind it. The slots in use lie above the 47 bits of a host address, so
// neither side can read through the other's pointers, and no slot is used
// twice.

#pragma once

#include "test/StandIn/Ptx/Syntax.h"

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace onnxc::standin {

/// The byte that fills memory that holds nothing yet: a NaN in every format.
constexpr int poisonByte = 0xFF;

class Memory {
public:
  struct Region {
    char *host;
    uint64_t size;
    /// For each byte, what has last written it: nothing, the host, or a block.
    uint32_t *writers;
  };
  static constexpr uint32_t nothing = 0, theHost = 1;

  static constexpr unsigned slotBits = 40;
  static constexpr uint64_t offsetMask = (1ULL << slotBits) - 1;
  static constexpr uint64_t origin = 1024;
  static constexpr uint64_t firstWindow = 256, firstAllocation = 259;

  /// Added to an address of this space, it makes that generic.
  static constexpr uint64_t windowOf(Space space) {
    return space < Space::Shared ? 0
                                 : (firstWindow + static_cast<uint64_t>(space) -
                                    static_cast<uint64_t>(Space::Shared))
                                       << slotBits;
  }
  /// The reverse, if `space` is generic.
  static void makeSpecific(Space &space, uint64_t &address) {
    if (space != Space::Generic)
      return;
    space = Space::Global;
    for (Space other : {Space::Shared, Space::Local, Space::Parameter})
      if ((address & ~offsetMask) == windowOf(other))
        space = other;
    address -= windowOf(space);
  }

  static constexpr uint64_t startOf(uint64_t slot) {
    return (slot << slotBits) + origin;
  }
  static constexpr uint64_t slotOf(uint64_t address) {
    return (address - origin) >> slotBits;
  }
  static constexpr bool isOnHost(uint64_t address) {
    return address < windowOf(Space::Shared);
  }

  Memory();

  /// The host's bytes for an access. Throws the fault that a GPU would raise
  /// unless the access is aligned and within one region.
  char *resolve(const char *access, uint64_t address, uint64_t size,
                uint64_t alignment = 1) const {
    const Region &region = regions[slotOf(address)];
    uint64_t offset = (address - origin) & offsetMask;
    if (size > region.size || offset > region.size - size ||
        (address & (alignment - 1)))
      fault(access, address, size, alignment);
    return region.host + offset;
  }

  /// Of a range that has been resolved.
  uint32_t *writersOf(uint64_t address) const {
    return regions[slotOf(address)].writers + ((address - origin) & offsetMask);
  }

  /// Accesses by a block. They also fail on bytes that another block of the
  /// same launch has written, and a read on those that nothing has.
  const char *read(uint64_t address, uint64_t size, uint64_t alignment) const;
  char *write(uint64_t address, uint64_t size) const;
  void startLaunch() { firstBlock = block + 1; }
  void startBlock() { ++block; }

  /// Where launches leave out blocks, their results are missing.
  bool allowsUnwritten = false;

private:
  friend class Allocation;

  [[noreturn]] void fault(const char *access, uint64_t address, uint64_t size,
                          uint64_t alignment) const;

  void checkWriter(uint32_t writer, uint64_t address) const;

  /// By slot. It has an entry for every 64-bit address, and never moves.
  Region *const regions;
  uint64_t nextSlot = firstAllocation;
  /// Blocks are numbered through all launches.
  uint32_t block = theHost, firstBlock = 0;
};

/// A region of global memory, poisoned at first.
class Allocation {
public:
  Allocation(Memory &memory, uint64_t size);

  uint64_t address() const { return start; }
  uint64_t size() const { return region->size; }
  char *bytes() const { return region->host; }

private:
  struct Unmap {
    void operator()(Memory::Region *region) const {
      std::free(region->host);
      std::free(region->writers);
      *region = {};
    }
  };

  uint64_t start;
  std::unique_ptr<Memory::Region, Unmap> region;
};

} // namespace onnxc::standin
