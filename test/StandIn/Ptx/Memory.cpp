#include "test/StandIn/Ptx/Memory.h"

#include "test/StandIn/Ptx/Failure.h"

#include <cstring>
#include <sys/mman.h>

namespace onnxc::standin {

constexpr uint64_t numSlots = 1ULL << (64 - Memory::slotBits);

/// Only the pages of the table that are written take up memory.
static Memory::Region *mapRegionTable() {
  void *table =
      mmap(nullptr, numSlots * sizeof(Memory::Region), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED)
    llvm::report_bad_alloc_error("no address space for the table of regions");
  return static_cast<Memory::Region *>(table);
}

Memory::Memory() : regions(mapRegionTable()) {}

void Memory::fault(const char *access, uint64_t address, uint64_t size,
                   uint64_t alignment) const {
  // Rounding puts an address just before a region down to that region.
  uint64_t slot = slotOf(address + offsetMask / 2);
  auto offset = static_cast<int64_t>(address - startOf(slot));
  const Region &region = regions[slot];
  std::string what = llvm::formatv("{0} of {1} bytes", access, size);

  if (slot < firstAllocation || slot >= nextSlot)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{0} at {1:x}, not a device address", what,
         address);
  if (!region.host)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{0} at {1:x}, in a freed allocation",
         what, address);

  what += llvm::formatv(" at offset {0} of an allocation of {1} bytes", offset,
                        region.size);
  if (address % alignment)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "{0} is not aligned to {1}", what,
         alignment);
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{0} is out of bounds", what);
}

void Memory::checkWriter(uint32_t writer, uint64_t address) const {
  if (writer >= firstBlock && writer != block)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "a race at offset {0} of an allocation, which another block has "
         "written",
         (address - origin) & offsetMask);
}

const char *Memory::read(uint64_t address, uint64_t size,
                         uint64_t alignment) const {
  const char *bytes = resolve("a load", address, size, alignment);
  for (uint32_t writer : llvm::ArrayRef(writersOf(address), size)) {
    if (writer == nothing && !allowsUnwritten)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "offset {0} of an allocation is read before it is written",
           (address - origin) & offsetMask);
    checkWriter(writer, address);
  }
  return bytes;
}

char *Memory::write(uint64_t address, uint64_t size) const {
  char *bytes = resolve("a store", address, size, size);
  for (uint32_t &writer : llvm::MutableArrayRef(writersOf(address), size))
    checkWriter(std::exchange(writer, block), address);
  return bytes;
}

Allocation::Allocation(Memory &memory, uint64_t size)
    : start(Memory::startOf(memory.nextSlot)) {
  bool fits = size <= Memory::offsetMask / 2 && memory.nextSlot < numSlots / 2;
  auto *host = static_cast<char *>(fits ? std::malloc(size) : nullptr);
  if (!host)
    throw Failure(CUDA_ERROR_OUT_OF_MEMORY);
  std::memset(host, poisonByte, size);
  region.reset(&memory.regions[memory.nextSlot++]);
  *region = {host, size,
             static_cast<uint32_t *>(std::calloc(size, sizeof(uint32_t)))};
}

} // namespace onnxc::standin
