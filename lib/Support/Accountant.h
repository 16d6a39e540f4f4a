// Keeps the books of what nodes cost on each device.
//
// Placement tries a node on a device: its cost is then pending, and counts for
// `fits`, but stays on the books only if it is committed. Costs are never added
// up as they come. Each figure is worked out from the nodes that are on the
// books at the time, so a weight is charged once whichever of its users stay,
// and the activations are the most that are alive at one step.

#pragma once

#include "lib/Support/LLVM.h"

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
  /// It lives through these steps.
  struct Result {
    int64_t bytes, first, last;
  };

  /// When it runs; no two nodes share a step.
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

  void propose(StringRef device, NodeCost cost);
  /// With what is pending. A cost that equals the budget fits.
  bool fits(StringRef device) const;
  /// These settle all that is pending, on every device.
  void commit();
  void abandon();

  /// Of the committed nodes.
  Account account(StringRef device) const;

private:
  using Nodes = std::map<int64_t, NodeCost>;
  struct Books {
    std::optional<int64_t> budget;
    Nodes committed, pending;
    /// At least the total of the committed. It spares most calls of `fits` the
    /// adding of all nodes.
    mutable int64_t ceiling = 0;
  };
  static Account add(const Nodes &nodes);

  std::map<std::string, Books, std::less<>> devices;
};

} // namespace onnxc
