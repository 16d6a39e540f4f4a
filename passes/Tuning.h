// What steers the choice of strategies, and what was chosen.

#pragma once

#include "lib/Support/LLVM.h"

#include <map>

namespace onnxc {

/// A strategy and its variant, as a tuning file identifies them.
struct Choice {
  std::string strategy;
  /// The values of the variant's fields, in their order.
  SmallVector<int64_t> parameters;

  bool operator==(const Choice &) const = default;
  bool operator<(const Choice &other) const {
    return std::tie(strategy, parameters) <
           std::tie(other.strategy, other.parameters);
  }
};

/// Milliseconds on one processor, by the key of an op.
using Timings = std::map<std::string, std::map<Choice, double>>;

/// All about a heavy op that its speed depends on: its kind, its attributes,
/// its shapes and types, and which operands are constant.
std::string keyOf(Operation *op);

struct Decision {
  std::string key;
  SmallVector<std::string> nodes;
  /// With no strategy, the op runs in its plain form.
  Choice winner;
  /// What became of each strategy for this kind of op, and why.
  SmallVector<std::string> verdicts;
  /// All that tuning may try, the likeliest of each strategy first.
  SmallVector<Choice> options;
};

/// The text of `--dump strategies`.
std::string describeDecisions(ArrayRef<Decision> decisions);

} // namespace onnxc
