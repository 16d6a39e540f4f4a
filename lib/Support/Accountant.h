// Keeps the books of what nodes cost on each device.
//
// Placement tries a node on a device: its cost is then pending, and counts for
// `fits`, but stays on the books only if it is committed. A weight is charged
// once, to the first of its users that stays, and the activations are the most
// that are alive at one step.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/ADT/DenseSet.h"

#include <array>
#include <map>
#include <optional>

namespace onnxc {

enum class WorkspaceSource : uint8_t { Estimator, Profile, Larger, Fallback };
constexpr std::array<StringLiteral, 4> workspaceSourceNames{
    "estimator", "profile", "larger", "fallback"};

struct NodeCost {
  struct Weight {
    const void *identity;
    int64_t bytes;
  };
  /// It lives from the node's step through the `last`.
  struct Result {
    int64_t bytes, last;
  };

  /// When it runs.
  int64_t step = 0;
  SmallVector<Weight> weights = {};
  SmallVector<Result, 1> results = {};
  /// Workspace, by its strategy and by an earlier run. Zero is an estimate too.
  std::optional<int64_t> estimated = {}, profiled = {};
  /// Results that no plan holds, which count only for the fallback.
  int64_t unplannedBytes = 0;
};

struct Account {
  int64_t weights = 0;
  /// The most that results and estimated workspace take at one step, and that
  /// step.
  int64_t peak = 0, peakStep = 0;
  /// Workspace beyond any estimate. It depends on data, and a run keeps it.
  int64_t unplanned = 0;
  std::array<int64_t, 4> nodesBySource = {};

  int64_t total() const { return weights + peak + unplanned; }
};

class Accountant {
public:
  void setBudget(StringRef device, int64_t bytes) {
    devices[device.str()].budget = bytes;
  }

  /// Each node comes at a later step than the one before.
  void propose(StringRef device, const NodeCost &node);
  /// With what is pending. A cost that equals the budget fits.
  bool fits(StringRef device) const;
  /// These settle all that is pending, on every device.
  void commit();
  void abandon();

  /// Of the committed nodes.
  Account account(StringRef device) const;

private:
  struct Books {
    std::optional<int64_t> budget;
    Account committed, withPending;
    DenseSet<const void *> charged;
    /// The results that are alive at the latest step: their bytes, and those by
    /// their last step.
    int64_t alive = 0;
    std::map<int64_t, int64_t> ending;
    /// What abandoning takes back.
    SmallVector<const void *> pendingWeights;
    SmallVector<NodeCost::Result> pendingResults;
  };

  std::map<std::string, Books, std::less<>> devices;
};

} // namespace onnxc
