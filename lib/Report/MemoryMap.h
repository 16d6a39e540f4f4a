// What a finished plan makes resident on one device, at the sizes that a budget
// must hold.

#pragma once

#include "dialects/Plan/Lifetimes.h"
#include "lib/Config/MemoryProfile.h"
#include "lib/Support/Accountant.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

/// What counts as resident, besides the buffers of the plan.
struct MemoryAccounting {
  int64_t threads = 1;
  bool countsWeights = true, hasExternalWeights = false;
  /// Whether a run could read external weights from their file.
  bool canStream = true;
  /// Whether to leave room for generation, and for inputs that are left out.
  bool countsGeneration = false;
  std::string profileFile;
  MemoryProfile profile;
};

/// What each thread beyond the first is taken to make resident: the used part
/// of its stack, and its place in the pool.
constexpr int64_t threadBytes = 64 << 10;

/// Where an accelerator's kernels report a fault, ahead of their arena.
constexpr int64_t faultRecordBytes = 256;

struct MemoryMap {
  MemoryMap(func::FuncOp model, const MemoryAccounting &options,
            plan::DeviceAttr memory = plan::host);

  /// The device whose memory this describes.
  plan::DeviceAttr memory;
  bool isHost() const { return memory == plan::host; }
  StringRef device() const { return plan::nameOf(memory); }
  std::optional<int64_t> budget;

  struct Buffer {
    /// The node that first writes it.
    std::string name;
    TensorType type;
    int64_t offset, bytes;
    Lifetimes::Span life;

    /// With numbers in place of the formulas for the size of a piece.
    TensorType typeToShow() const;
  };
  struct Step {
    std::string name;
    int64_t aliveBytes = 0;
    /// Where the threads' workspace starts, and the bytes of each.
    int64_t workspaceOffset = 0, workspaceBytes = 0;
  };
  /// Those of the arena.
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  Account account;
  /// The entries of the memory profile that name no node of a launch.
  std::vector<std::string> strayProfileEntries;

  /// The parts of the total. Workspace is what it adds to the activations, with
  /// what depends on data; the runtime is the context, the threads and
  /// generation.
  int64_t weights = 0, state = 0, activations = 0, workspace = 0, runtime = 0;
  int64_t total() const {
    return weights + state + activations + workspace + runtime;
  }

  /// All buffers, by falling size.
  SmallVector<const Buffer *> largestBuffers() const;
  int64_t arenaBytes(int64_t threadCount) const;

  int64_t threads, contextBytes = 0, generationBytes = 0;
  /// Beside the total: the weights that it leaves out, and the caller's
  /// buffers.
  int64_t otherWeights = 0, portBytes = 0;
  /// Whether the arena holds for all inputs, and whether a run takes nothing
  /// else.
  bool isArenaBounded = true, isPlannedWhole = true;
  bool isProved() const { return isArenaBounded && isPlannedWhole; }
};

} // namespace onnxc
