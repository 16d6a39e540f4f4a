// What the planning passes need to know about a target.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/IR/BuiltinOps.h"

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
};

enum class Goal : uint8_t { Speed, Memory };

/// A named way to run a heavy op. Each target adds the function that generates
/// its kernel.
class Strategy {
public:
  Strategy(StringRef name, StringRef opName, int priority)
      : name(name), opName(opName), priority(priority) {}
  virtual ~Strategy() = default;

  virtual bool isForGpu() const { return false; }

  /// Why this strategy cannot run `op`; nothing if it can.
  virtual std::optional<std::string> obstacle(Operation *op) const = 0;

  /// Readies an op for which it was chosen, perhaps by giving it other
  /// operands. Returns the parameters that the kernel is made with, such as its
  /// tile.
  virtual SmallVector<int64_t> adopt(Operation *, Goal) const { return {}; }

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

  const StringRef name, opName;
  const int priority;
};

class Target {
public:
  virtual ~Target() = default;

  virtual ArrayRef<const Strategy *> strategies() const = 0;

  /// The strategy that was chosen for `op`. Null if there is none, or no op.
  const Strategy *strategyOf(Operation *op) const {
    if (plan::StrategyAttr chosen = plan::strategyOf(op))
      for (const Strategy *strategy : strategies())
        if (strategy->name == chosen.getLabel())
          return strategy;
    return nullptr;
  }

  /// What the strategy in a group or kernel asks of an argument of its body.
  OperandLayout layoutFor(BlockArgument argument) const {
    for (OpOperand &use : argument.getUses())
      if (const Strategy *strategy = strategyOf(use.getOwner()))
        return strategy->layoutOf(use);
    return {};
  }
};

} // namespace onnxc
