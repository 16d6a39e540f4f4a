// What the planning passes need to know about a target.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "passes/Tuning.h"

namespace onnxc {

/// How a strategy wants to find an operand in memory.
struct OperandLayout {
  /// The axes from outermost to innermost, if it has a wish. The last must be
  /// contiguous: an operand whose last is not gets copied into this order.
  Axes order;
  /// If not zero, a constant is packed at compile time in this order, with the
  /// last axis cut into panels of this many elements.
  int64_t panelWidth = 0;
  /// The kernel takes any layout, and the wish is for a constant alone. One
  /// panel must then hold the whole axis.
  bool isForConstants = false;
  /// If not empty, the `transform` of the constant's packing.
  SmallVector<double> transform = {};
  int64_t group = 1; ///< Of that packing too.
};

enum class Goal : uint8_t { Speed, Memory };

/// A named way to run a heavy op. Each target adds the function that generates
/// its kernel.
class Strategy {
public:
  Strategy(StringRef name, StringRef opName, int priority)
      : name(name), opName(opName), priority(priority) {}
  virtual ~Strategy() = default;

  /// Why this strategy cannot run `op`; nothing if it can.
  virtual std::optional<std::string> whyUnsupported(Operation *op) const = 0;

  /// A strategy may be only for ops where some size is small. If the sizes at
  /// run time decide that, it becomes a shortcut in the kernel of the next
  /// best, and must make do with that one's layouts.
  struct Limit {
    StringRef name;
    Size size;
    int64_t most = 0;
  };
  virtual Limit limit(Operation *) const { return {}; }

  /// Why it should not run `op`, though it can. A measured time overrules that.
  virtual std::optional<std::string> whyUnprofitable(Operation *, Goal) const {
    return std::nullopt;
  }

  /// The parameters that its kernel can be made with: the best by its own
  /// estimate, and then those that are worth measuring.
  virtual SmallVector<Parameters> variants(Operation *, Goal) const {
    return {{}};
  }

  /// Readies an op for which it was chosen, as by giving it other operands.
  virtual void adopt(Operation *) const {}

  /// Whether the pointwise ops that make its operands can join the kernel.
  /// Those that follow the result always can.
  virtual bool takesPrologue() const { return false; }

  virtual OperandLayout layoutOf(OpOperand &) const { return {}; }

  /// The axis of the result that the kernel writes a vector at a time.
  virtual int64_t vectorAxis(Operation *op) const = 0;

  /// The bytes of scratch memory that each thread needs.
  virtual Size workspace(Operation *) const { return 0; }

  /// If the kernel can fetch the panels of a packed operand from the weights
  /// file one by one, the workspace that that takes.
  virtual std::optional<Size> workspaceToStream(Operation *) const {
    return std::nullopt;
  }

  /// The variant that was chosen for `op`.
  ArrayRef<int64_t> parametersOf(Operation *op) const {
    plan::StrategyAttr shortcut = plan::fastPathOf(op);
    return (shortcut && shortcut.getLabel() == name ? shortcut
                                                    : plan::strategyOf(op))
        .getParameters();
  }

  const StringRef name, opName;
  const int priority;
};

class Target {
public:
  virtual ~Target() = default;

  virtual ArrayRef<const Strategy *> strategies() const = 0;

  /// The strategy that was chosen for `op`. Null if there is none, or no op.
  const Strategy *strategyOf(Operation *op) const {
    return find(plan::strategyOf(op));
  }
  const Strategy *fastPathOf(Operation *op) const {
    return find(plan::fastPathOf(op));
  }

  /// For each thread of the kernel around `op`, with or without fetching its
  /// panels from the weights file.
  virtual Size workspaceOf(Operation *op, bool streams) const {
    const Strategy *usual = strategyOf(op), *shortcut = fastPathOf(op);
    Size bytes = !usual    ? 0
                 : streams ? usual->workspaceToStream(op).value_or(0)
                           : usual->workspace(op);
    return shortcut ? max(bytes, shortcut->workspace(op)) : bytes;
  }

  /// What the strategy in a group or kernel asks of an argument of its body.
  OperandLayout layoutFor(BlockArgument argument) const {
    for (OpOperand &use : argument.getUses())
      if (const Strategy *strategy = strategyOf(use.getOwner()))
        return strategy->layoutOf(use);
    return {};
  }

private:
  const Strategy *find(plan::StrategyAttr chosen) const {
    for (const Strategy *strategy : strategies())
      if (chosen && strategy->name == chosen.getLabel())
        return strategy;
    return nullptr;
  }
};

} // namespace onnxc
