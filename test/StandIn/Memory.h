// The device's address space.
//
// It is cut into slots of 2^40 bytes, each of which holds at most one region:
// an allocation, the running block's shared memory, or the running thread's
// local memory.
//
//   address = (slot << 40) + origin + offset
//
// One look-up in a table thus bounds an access and finds the host's bytes
// behind it. The slots in use lie above the 47 bits of a host address, so
// neither side can read through the other's pointers, and no slot is used
// twice.

#pragma once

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
  };

  static constexpr unsigned slotBits = 40;
  static constexpr uint64_t offsetMask = (1ULL << slotBits) - 1;
  static constexpr uint64_t origin = 1024;
  static constexpr uint64_t sharedSlot = 256, localSlot = 257;

  /// Added to a pointer of address space 3, this makes it generic.
  static constexpr uint64_t sharedWindow = sharedSlot << slotBits;

  static constexpr uint64_t startOf(uint64_t slot) {
    return (slot << slotBits) + origin;
  }
  static constexpr uint64_t slotOf(uint64_t address) {
    return (address - origin) >> slotBits;
  }
  static constexpr bool isOnHost(uint64_t address) {
    return address < sharedWindow;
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

  /// By slot. It has an entry for every 64-bit address, and never moves.
  Region *const regions;

private:
  friend class Allocation;

  [[noreturn]] void fault(const char *access, uint64_t address, uint64_t size,
                          uint64_t alignment) const;

  uint64_t nextSlot = localSlot + 1;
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
      *region = {};
    }
  };

  uint64_t start;
  std::unique_ptr<Memory::Region, Unmap> region;
};

} // namespace onnxc::standin
