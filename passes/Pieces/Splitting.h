// One way to split a block into chains, with what that is expected to take.

#pragma once

#include "passes/Pieces/Chain.h"
#include "passes/Pieces/Cost.h"

namespace onnxc {

struct Splitting {
  struct Part {
    Chain chain;
    /// The fewest units in a piece, before its halos are too much of its work;
    /// those that it should have; and all.
    int64_t least = 1, planned = 1, units = 1;
    /// The bytes of the whole tensors that are alive meanwhile.
    double beside = 0;
  };
  /// In the order of the block.
  std::vector<Part> parts;
  /// With the planned pieces. Where the room is too small, those are the least.
  double peakBytes = 0, cycles = 0;
  /// By how much its steps exceed the room, in all.
  double excessBytes = 0;
  /// The ops whose results are alive at the step with the least room to spare,
  /// the largest first.
  SmallVector<Operation *> crowd;

  struct Rules {
    /// Tensors of more bytes are computed in pieces if they can be, and again
    /// for each chain that needs them.
    double mostKept = HUGE_VAL;
    /// Whether to split only along an axis such as the batch, where the pieces
    /// share nothing.
    bool isOuter = false;
    /// Whether a chain may have free sizes.
    bool allowsLoops = true;
    /// Smaller tensors that are treated as those above the limit.
    SetVector<Operation *> recomputed = {};
    /// Large tensors that are whole for the chains before some op, and are
    /// computed again for the others.
    llvm::MapVector<Operation *, Operation *> keptUntil = {};
  };
  /// Those that it follows.
  Rules rules;

  /// Plans the pieces for an arena of `room` bytes.
  static Splitting find(Block &block, const Rules &rules, double room,
                        Footprints &footprints, const CostModel &model);
};

} // namespace onnxc
