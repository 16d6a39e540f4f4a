// A kernel's statements, each turned into a function that a warp calls.

#pragma once

#include "test/StandIn/Ptx/Syntax.h"

#include <functional>

namespace onnxc::standin {

struct Warp;

constexpr unsigned warpSize = 32;
/// A bit for each lane.
using Mask = uint32_t;
/// A register, in all threads of a warp.
using Lanes = std::array<uint64_t, warpSize>;

/// Its place among a warp's registers. Constants and the special registers have
/// places too, so that there is only one kind of operand.
using Register = uint32_t;
enum SpecialRegister : Register {
  Tid,
  NTid = Tid + 3,
  CtaId = NTid + 3,
  NCtaId = CtaId + 3,
  LaneId = NCtaId + 3,
  WarpId,
  /// Takes what is written to `_`.
  Sink,
  NumSpecialRegisters
};

/// An instruction that must wait is tried again later.
enum class Flow : uint8_t { Next, Wait };
using Action = std::function<Flow(Warp &, Mask active)>;

struct Instruction {
  StringRef text;
  std::optional<Register> guard;
  bool isGuardNegated = false;
  /// Null for a branch, which with no targets leaves the kernel.
  Action action;
  SmallVector<uint32_t, 1> targets;
  std::optional<Register> targetIndex;
  /// Holds the mask of the lanes that must execute it together.
  std::optional<Register> members;
  /// Those that it names, unless it is a `wgmma`.
  SmallVector<Register, 4> registers;
  /// Its place in reverse post-order. Of lanes that have parted, those with the
  /// lower rank go first, and so they all meet again as on a GPU.
  uint32_t rank = 0;
};

struct Program {
  /// `addresses` are those of the module's variables in global memory.
  Program(const ParsedModule &module, const Entry &entry,
          llvm::StringMap<uint64_t> addresses);

  std::vector<Instruction> code;
  Register numRegisters = NumSpecialRegisters;
  std::vector<std::pair<Register, uint64_t>> constants;
  SmallVector<uint64_t> parameterOffsets;
  uint64_t parameterBytes = 0, staticSharedBytes = 0, localBytes = 0;
};

} // namespace onnxc::standin
