#include "test/StandIn/Ptx/SharedMemory.h"

#include "test/StandIn/Ptx/Failure.h"
#include "test/StandIn/Ptx/Memory.h"

namespace onnxc::standin {

void SharedMemory::reset(uint64_t size) {
  bytes.assign(size, static_cast<char>(poisonByte));
  cells.assign(size, {});
}

SharedMemory::Cell *SharedMemory::cellsAt(uint64_t address, uint64_t size) {
  uint64_t offset = address - Memory::origin;
  if (size > bytes.size() || offset > bytes.size() - size)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "{0} bytes at offset {1} of shared memory of {2} bytes are out of "
         "bounds",
         size, static_cast<int64_t>(offset), bytes.size());
  if (address % size)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS,
         "{0} bytes at offset {1} of shared memory are not aligned", size,
         offset);
  return &cells[offset];
}

static void expectOrder(Stamp earlier, const char *what, Stamp later,
                        const Clock &known, uint64_t address) {
  if (earlier.epoch <= known[earlier.agent] ||
      (earlier.agent == later.agent && earlier.epoch != Stamp::inFlight &&
       (earlier.lane == later.lane || earlier.lane == Stamp::allLanes)))
    return;
  std::string who =
      earlier.agent >= maxWarps || earlier.epoch == Stamp::inFlight
          ? "an asynchronous copy that nothing has waited for"
          : llvm::formatv("warp {0}, lane {1}", earlier.agent, earlier.lane)
                .str();
  fail(CUDA_ERROR_LAUNCH_FAILED,
       "a race at offset {0} of shared memory, with {1} by {2}",
       address - Memory::origin, what, who);
}

const char *SharedMemory::read(uint64_t address, uint64_t size, Stamp by,
                               const Clock &known) {
  for (Cell &cell : llvm::MutableArrayRef(cellsAt(address, size), size)) {
    if (cell.write.epoch == 0)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "offset {0} of shared memory is read before it is written",
           address - Memory::origin);
    if (cell.write.epoch > known[cell.write.agent])
      expectOrder(cell.write, "a write", by, known, address);
    if (cell.read.agent != by.agent ||
        (cell.read.lane != by.lane &&
         cell.otherRead.epoch <= known[cell.otherRead.agent]))
      cell.otherRead = cell.read;
    cell.read = by;
  }
  return &bytes[address - Memory::origin];
}

char *SharedMemory::write(uint64_t address, uint64_t size, Stamp by,
                          const Clock &known) {
  for (Cell &cell : llvm::MutableArrayRef(cellsAt(address, size), size)) {
    expectOrder(cell.write, "a write", by, known, address);
    expectOrder(cell.read, "a read", by, known, address);
    expectOrder(cell.otherRead, "a read", by, known, address);
    cell = {by, {}, {}};
  }
  return &bytes[address - Memory::origin];
}

char *SharedMemory::update(uint64_t address, uint64_t size) {
  cellsAt(address, size);
  return &bytes[address - Memory::origin];
}

void SharedMemory::complete(uint64_t address, uint64_t size, Stamp by) {
  for (Cell &cell : llvm::MutableArrayRef(cellsAt(address, size), size))
    cell.write = by;
}

/// The 32 banks serve 128 bytes in a turn, so wider accesses go by half or
/// quarter warps. Lanes that want the same word share it.
unsigned bankConflictsOf(const Lanes &addresses, Mask active, unsigned size) {
  unsigned width = std::max(size, 4U), together = 128 / width, conflicts = 0;
  for (unsigned first = 0; first < warpSize; first += together) {
    std::array<SmallVector<uint64_t, 2>, warpSize> wantedOf;
    size_t turns = 1;
    for (unsigned lane = first; lane < first + together; ++lane) {
      uint64_t word = addresses[lane] / width;
      SmallVector<uint64_t, 2> &wanted = wantedOf[word % together];
      if ((active >> lane & 1) && !llvm::is_contained(wanted, word))
        wanted.push_back(word);
      turns = std::max(turns, wanted.size());
    }
    conflicts += turns - 1;
  }
  return conflicts;
}

} // namespace onnxc::standin
