// Copies to shared memory that a thread does not wait for, and mbarriers. The
// bytes move at once, but to touch them before the wait is a race.

#include "test/StandIn/Ptx/Decoder.h"
#include "test/StandIn/Ptx/TensorMap.h"

#include <cstring>

namespace onnxc::standin {

static uint64_t sharedAddress(Space space, uint64_t address) {
  Memory::makeSpecific(space, address);
  if (space != Space::Shared)
    fail(CUDA_ERROR_INVALID_ADDRESS_SPACE, "it needs shared memory");
  return address;
}

//===--- cp.async ---------------------------------------------------------===//

static Action startCopy(Decoder &d) {
  d.ignore({"ca", "cg", "L2", "shared", "global"});
  unsigned size = d.number(2);
  return [=, to = d.address(0), from = d.address(1),
          given = d.operands().size() > 3 ? d.value(3) : d.constant(size)](
             Warp &warp, Mask active) {
    Lanes targets{}, sources{};
    Mask readers = 0;
    forEachLane(active, [&](unsigned lane) {
      Stamp stamp = warp.stamp(lane);
      stamp.epoch = Stamp::inFlight;
      targets[lane] = to.of(warp, lane);
      sources[lane] = from.of(warp, lane);
      char *bytes =
          warp.block->shared.write(targets[lane], size, stamp, warp.clock);
      std::memset(bytes, 0, size);
      if (auto count = std::min<uint32_t>(warp[given][lane], size)) {
        std::memcpy(bytes, warp.block->memory.read(sources[lane], count, size),
                    count);
        readers |= 1U << lane;
      }
      warp.copies.push_back({targets[lane], size, lane, warp.copyGroups[lane]});
    });
    warp.count(Space::Shared, targets, active, size);
    warp.count(Space::Global, sources, readers, size);
    return Flow::Next;
  };
}

/// With -1 it waits for the copies that are not committed too.
static Action waitForCopies(int64_t mostPending) {
  return [=](Warp &warp, Mask active) {
    std::erase_if(warp.copies, [&](const PendingCopy &copy) {
      bool isDue = (active >> copy.lane & 1) &&
                   copy.group + mostPending < warp.copyGroups[copy.lane];
      if (isDue)
        warp.block->shared.complete(copy.address, copy.size,
                                    warp.stamp(copy.lane));
      return isDue;
    });
    return Flow::Next;
  };
}

//===--- mbarrier ---------------------------------------------------------===//

static MBarrier &mbarrierAt(Warp &warp, uint64_t address) {
  auto found = warp.block->mbarriers.find(address);
  if (found == warp.block->mbarriers.end())
    fail(CUDA_ERROR_LAUNCH_FAILED, "the mbarrier is not initialized");
  return found->second;
}

static void completeIfDue(MBarrier &barrier) {
  if (barrier.pending < 0)
    fail(CUDA_ERROR_LAUNCH_FAILED, "the mbarrier has too many arrivals");
  if (barrier.pending > 0 || barrier.pendingBytes != 0)
    return;
  barrier.pending = barrier.expected;
  barrier.gathered[barrier.agent] = ++barrier.phase;
  barrier.released = barrier.gathered;
}

static void initialize(Warp &warp, unsigned lane, uint64_t address,
                       uint32_t count) {
  std::map<uint64_t, MBarrier> &all = warp.block->mbarriers;
  warp.write(Space::Shared, lane, address, sizeof(uint64_t));
  if (all.contains(address) || maxWarps + all.size() == maxAgents)
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "a block can initialize {0} mbarriers, each once",
         maxAgents - maxWarps);
  all[address] = {.agent = static_cast<uint16_t>(maxWarps + all.size()),
                  .expected = count,
                  .pending = count};
}

/// A lane that arrives vouches for its whole warp.
static Action arriveAtMBarrier(Decoder &d, Space space) {
  bool expectsBytes = d.take("expect_tx");
  return perLane([=, state = d.value(0), place = d.address(1),
                  amount = d.operands().size() > 2
                               ? d.value(2)
                               : d.constant(1)](Warp &warp, unsigned lane) {
    uint64_t address = sharedAddress(space, place.of(warp, lane));
    warp.read(Space::Shared, lane, address, sizeof(uint64_t));
    MBarrier &barrier = mbarrierAt(warp, address);
    auto count = static_cast<uint32_t>(warp[amount][lane]);
    warp[state][lane] = barrier.phase;
    barrier.gathered.join(warp.release());
    barrier.pendingBytes += expectsBytes ? count : 0;
    barrier.pending -= expectsBytes ? 1 : count;
    completeIfDue(barrier);
  });
}

/// Both kinds of test wait here, so that a loop around one ends.
static Action waitForMBarrier(Decoder &d, Space space) {
  d.take("parity");
  return [=, isOver = d.value(0), place = d.address(1),
          phase = d.value(2)](Warp &warp, Mask active) {
    unsigned lane = std::countr_zero(active);
    MBarrier &barrier =
        mbarrierAt(warp, sharedAddress(space, place.of(warp, lane)));
    if ((warp[phase][lane] & 1) == (barrier.phase & 1))
      return Flow::Wait;
    warp.clock.join(barrier.released);
    forEachLane(active, [&](unsigned own) { warp[isOver][own] = 1; });
    return Flow::Next;
  };
}

static Action decodeMBarrier(Decoder &d) {
  d.needs(80);
  d.ignore({"b64", "release", "acquire", "cta"});
  Space space = d.takeSpace();
  if (d.take("init"))
    return perLane([=, place = d.address(0),
                    count = d.value(1)](Warp &warp, unsigned lane) {
      initialize(warp, lane, sharedAddress(space, place.of(warp, lane)),
                 warp[count][lane]);
    });
  return d.take("inval")    ? doNothing()
         : d.take("arrive") ? arriveAtMBarrier(d, space)
         : d.takeOneOf({"try_wait", "test_wait"}).empty()
             ? nullptr
             : waitForMBarrier(d, space);
}

//===--- The tensor memory accelerator ------------------------------------===//

/// The line of a box with this number. What lies outside the tensor is zero.
static void readLine(Memory &memory, const TensorMap &map,
                     llvm::ArrayRef<int64_t> corner, uint64_t line,
                     llvm::MutableArrayRef<char> bytes) {
  llvm::fill(bytes, 0);
  uint64_t address = map.address;
  for (unsigned axis = 1; axis < map.rank; line /= map.box[axis++]) {
    uint64_t index = corner[axis] + line % map.box[axis];
    if (index >= map.sizes[axis])
      return;
    address += index * map.strides[axis];
  }
  int64_t from = std::max<int64_t>(corner[0], 0),
          to = std::min(corner[0] + map.box[0],
                        static_cast<int64_t>(map.sizes[0]));
  if (from < to)
    std::memcpy(&bytes[(from - corner[0]) * map.elementBytes],
                memory.read(address + from * map.elementBytes,
                            (to - from) * map.elementBytes, 1),
                (to - from) * map.elementBytes);
}

static void copyBox(Warp &warp, const TensorMap &map,
                    llvm::ArrayRef<int64_t> corner, uint64_t target,
                    MBarrier &barrier) {
  if (map.mark != TensorMap::validMark || map.rank != corner.size())
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "that is no tensor map of this rank");
  if (target % 128 || corner[0] * map.elementBytes % 16)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "the box is not aligned");
  uint64_t lines = 1;
  for (unsigned axis = 1; axis < map.rank; ++axis)
    lines *= map.box[axis];
  SmallVector<char> bytes(size_t{map.box[0]} * map.elementBytes);
  Stamp stamp{barrier.phase + 1, barrier.agent};
  const Clock &known = warp.release();
  for (uint64_t line = 0; line < lines; ++line) {
    readLine(warp.block->memory, map, corner, line, bytes);
    for (size_t done = 0; done < bytes.size(); done += 16, target += 16)
      std::memcpy(warp.block->shared.write(swizzled(target, map.swizzle), 16,
                                           stamp, known),
                  &bytes[done], 16);
  }
  barrier.pendingBytes -= static_cast<int64_t>(lines * bytes.size());
  completeIfDue(barrier);
}

static Action startTensorCopy(Decoder &d) {
  d.needs(90);
  if (!d.take("tensor") || d.takeSpace() != Space::Shared)
    d.refuse();
  d.ignore({"1d", "2d", "3d", "4d", "5d", "tile", "global", "mbarrier"});
  SmallVector<Register> coordinates;
  for (const Operand &item : d.operands().at(1).items.at(1).items)
    coordinates.push_back(d.value(item));
  return perLane([=, to = d.address(0), mapAt = d.address(1),
                  barrier = d.address(2)](Warp &warp, unsigned lane) {
    TensorMap map;
    auto *bytes = reinterpret_cast<char *>(&map);
    std::memcpy(bytes,
                warp.read(Space::Generic, lane, mapAt.of(warp, lane), 64), 64);
    std::memcpy(bytes + 64,
                warp.read(Space::Generic, lane, mapAt.of(warp, lane) + 64, 64),
                sizeof map - 64);
    SmallVector<int64_t> corner;
    for (Register coordinate : coordinates)
      corner.push_back(static_cast<int32_t>(warp[coordinate][lane]));
    copyBox(warp, map, corner, to.of(warp, lane),
            mbarrierAt(warp, barrier.of(warp, lane)));
  });
}

Action decodeAsynchronous(Decoder &d) {
  if (d.opcode() == "mbarrier")
    return decodeMBarrier(d);
  if (d.opcode() != "cp" || !d.take("async"))
    return nullptr;
  d.needs(80);
  if (d.take("commit_group"))
    return perLane([](Warp &warp, unsigned lane) { ++warp.copyGroups[lane]; });
  return d.take("wait_group") ? waitForCopies(static_cast<int64_t>(d.number(0)))
         : d.take("wait_all") ? waitForCopies(-1)
         : d.take("bulk")     ? startTensorCopy(d)
                              : startCopy(d);
}

} // namespace onnxc::standin
