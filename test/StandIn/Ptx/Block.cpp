#include "test/StandIn/Ptx/Block.h"

#include "test/StandIn/Ptx/Failure.h"

#include <set>

namespace onnxc::standin {

//===--- Memory -----------------------------------------------------------===//

Mask Warp::lanesWhere(Register predicate) const {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= static_cast<Mask>(registers[predicate][lane] & 1) << lane;
  return lanes;
}

/// For a space that no other thread writes to.
static char *privateBytes(Warp &warp, Space space, unsigned lane,
                          uint64_t address, uint64_t size) {
  Block &block = *warp.block;
  uint64_t each = block.program.localBytes, offset = address - Memory::origin;
  llvm::MutableArrayRef<char> all(block.launch.parameters);
  if (space == Space::Local)
    all = {block.local.data() + (warp.index * warpSize + lane) * each, each};
  if (size > all.size() || offset > all.size() - size || offset % size)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "{0} bytes at offset {1} of {2} are out of bounds or not aligned",
         size, static_cast<int64_t>(offset),
         space == Space::Local ? "local memory" : "the parameters");
  return &all[offset];
}

const char *Warp::read(Space space, unsigned lane, uint64_t address,
                       uint64_t size) {
  Memory::makeSpecific(space, address);
  return space == Space::Global ? block->memory.read(address, size, size)
         : space == Space::Shared
             ? block->shared.read(address, size, stamp(lane), clock)
             : update(space, lane, address, size);
}

char *Warp::write(Space space, unsigned lane, uint64_t address, uint64_t size) {
  Memory::makeSpecific(space, address);
  return space == Space::Global ? block->memory.write(address, size)
         : space == Space::Shared
             ? block->shared.write(address, size, stamp(lane), clock)
             : update(space, lane, address, size);
}

char *Warp::update(Space space, unsigned lane, uint64_t address,
                   uint64_t size) {
  Memory::makeSpecific(space, address);
  return space == Space::Global
             ? block->memory.resolve("an atomic", address, size, size)
         : space == Space::Shared
             ? block->shared.update(address, size)
             : privateBytes(*this, space, lane, address, size);
}

void Warp::count(Space space, const Lanes &addresses, Mask active,
                 unsigned size) const {
  constexpr uint64_t sectorBytes = 32;
  Counts *counts = block->counts;
  if (counts && active && space == Space::Shared) {
    ++counts->sharedRequests;
    counts->bankConflicts += bankConflictsOf(addresses, active, size);
  } else if (counts && active && space == Space::Global) {
    std::set<uint64_t> sectors, distinct;
    forEachLane(active, [&](unsigned lane) {
      sectors.insert(addresses[lane] / sectorBytes);
      distinct.insert(addresses[lane]);
    });
    ++counts->globalRequests;
    counts->sectors += sectors.size();
    counts->globalBytes += distinct.size() * size;
  }
}

//===--- Running ----------------------------------------------------------===//

Block::Block(Memory &memory, const Program &program, Launch given,
             Counts *counts)
    : memory(memory), program(program), launch(std::move(given)),
      counts(counts),
      numThreads(launch.block[0] * launch.block[1] * launch.block[2]) {
  Lanes poison;
  poison.fill(~0ULL);
  for (uint32_t first = 0; first < numThreads; first += warpSize) {
    uint32_t count = std::min(numThreads - first, warpSize);
    Warp &warp = warps.emplace_back(
        this, warps.size(), std::vector<Lanes>(program.numRegisters, poison),
        ~Mask() >> (warpSize - count));
    for (auto [place, bits] : program.constants)
      warp[place].fill(bits);
    warp[WarpId].fill(warp.index);
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      warp[LaneId][lane] = lane;
      for (uint32_t axis = 0, rest = first + lane; axis < 3;
           rest /= launch.block[axis++]) {
        warp[Tid + axis][lane] = rest % launch.block[axis];
        warp[NTid + axis][lane] = launch.block[axis];
        warp[NCtaId + axis][lane] = launch.grid[axis];
      }
    }
  }
}

void Block::start(Warp &warp, Dim3 position) const {
  warp = {warp.block, warp.index, std::move(warp.registers), warp.present};
  for (unsigned axis = 0; axis < 3; ++axis)
    warp[CtaId + axis].fill(position[axis]);
  warp.paths.push_back({0, warp.present});
  warp.products.emplace_back();
}

/// Splits the path, if its lanes go different ways.
static void branch(Warp &warp, size_t path, const Instruction &instruction,
                   Mask taken) {
  warp.paths[path].lanes &= ~taken;
  ++warp.paths[path].position;
  if (instruction.targetIndex)
    forEachLane(taken, [&](unsigned lane) {
      auto index = static_cast<uint32_t>(warp[*instruction.targetIndex][lane]);
      if (index >= instruction.targets.size())
        fail(CUDA_ERROR_LAUNCH_FAILED, "there is no target {0}", index);
      warp.paths.push_back({instruction.targets[index], Mask{1} << lane});
    });
  else if (!instruction.targets.empty())
    warp.paths.push_back({instruction.targets.front(), taken});
}

static bool hasAllMembers(const Warp &warp, Register members, Mask active) {
  Mask wanted = 0;
  forEachLane(active, [&](unsigned lane) { wanted |= warp[members][lane]; });
  if (active & ~wanted)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane is not in its own mask");
  return (wanted & warp.present) == active;
}

/// Goes on until the path waits, branches, or catches up with another.
bool Block::follow(Warp &warp, size_t path) {
  uint32_t &position = warp.paths[path].position, first = position,
           nextRank = UINT32_MAX;
  for (const Warp::Path &other : warp.paths)
    if (uint32_t rank = program.code[other.position].rank;
        rank > program.code[first].rank)
      nextRank = std::min(nextRank, rank);
  const Instruction *instruction = nullptr;
  try {
    for (; program.code[position].rank < nextRank; ++position) {
      instruction = &program.code[position];
      Mask active = warp.paths[path].lanes;
      if (instruction->guard)
        active &= warp.lanesWhere(*instruction->guard) ^
                  (instruction->isGuardNegated ? ~Mask() : 0);
      if (counts)
        ++counts->instructions;
      if (!active)
        continue;
      if (!instruction->action) {
        branch(warp, path, *instruction, active);
        return true;
      }
      if (warp.numInFlight > 0 &&
          llvm::any_of(instruction->registers,
                       [&](Register r) { return warp.usesInFlight[r] > 0; }))
        fail(CUDA_ERROR_LAUNCH_FAILED,
             "it uses a register of a wgmma that nothing has waited for");
      if ((instruction->members &&
           !hasAllMembers(warp, *instruction->members, active)) ||
          instruction->action(warp, active) == Flow::Wait) {
        warp.paths[path].isWaiting = true;
        break;
      }
    }
  } catch (const Failure &failure) {
    fail(failure.code, "warp {0} at '{1}': {2}", warp.index, instruction->text,
         failure.what());
  }
  return position != first;
}

bool Block::advance(Warp &warp) {
  SmallVector<Warp::Path> &paths = warp.paths;
  for (Warp::Path &path : paths)
    path.isWaiting = false;
  auto isEmpty = [](const Warp::Path &path) { return !path.lanes; };
  for (bool hasMoved = false;;) {
    llvm::erase_if(paths, isEmpty);
    std::ranges::sort(paths, {}, [&](const Warp::Path &path) {
      return program.code[path.position].rank;
    });
    for (size_t next = 1; next < paths.size(); ++next)
      if (paths[next - 1].lanes &&
          paths[next - 1].position == paths[next].position)
        paths[next] = {paths[next].position,
                       paths[next].lanes |
                           std::exchange(paths[next - 1].lanes, 0)};
    llvm::erase_if(paths, isEmpty);
    auto *ready = std::ranges::find(paths, false, &Warp::Path::isWaiting);
    if (ready == paths.end())
      return hasMoved;
    hasMoved |= follow(warp, ready - paths.begin());
  }
}

void Block::reportDeadlock() const {
  std::string places;
  for (const Warp &warp : warps) {
    for (const Warp::Path &path : warp.paths)
      places += llvm::formatv("\n  warp {0}, lanes {1:x}, at '{2}'", warp.index,
                              path.lanes, program.code[path.position].text);
    if (warp.paths.empty())
      places += llvm::formatv("\n  warp {0} has exited", warp.index);
  }
  fail(CUDA_ERROR_LAUNCH_FAILED,
       "its threads diverge at a barrier, or wait for what never comes:{0}",
       places);
}

void Block::run(Dim3 position, std::minstd_rand &random) {
  shared.reset(launch.sharedBytes);
  local.assign(warps.size() * warpSize * program.localBytes,
               static_cast<char>(poisonByte));
  barriers = {};
  mbarriers.clear();
  memory.startBlock();
  SmallVector<Warp *> running;
  for (Warp &warp : warps) {
    start(warp, position);
    running.push_back(&warp);
  }
  // A warp that arrives at a barrier and does not move has still changed it.
  for (int idleRounds = 0; !running.empty();) {
    std::ranges::shuffle(running, random);
    ++idleRounds;
    for (Warp *warp : running)
      idleRounds = advance(*warp) ? 0 : idleRounds;
    llvm::erase_if(running, [](Warp *warp) { return warp->paths.empty(); });
    if (idleRounds == 2)
      reportDeadlock();
  }
}

} // namespace onnxc::standin
