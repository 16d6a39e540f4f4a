// What the planning passes need to know about a target.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/IR/BuiltinOps.h"

namespace onnxc {

/// How a strategy wants to find an operand in memory.
struct OperandLayout {
  /// The axes from outermost to innermost, if it has a preference. The last
  /// must be contiguous: an operand whose last is not gets copied into this
  /// order.
  Axes order;
  /// If not zero, a constant is packed at compile time in this order, with the
  /// last axis cut into panels of this many elements.
  int64_t panelWidth = 0;
  /// The kernel takes any layout, and the preference applies only to a
  /// constant. One panel must then hold the whole axis.
  bool isForConstants = false;
  /// If not empty, the `transform` of the constant's packing.
  SmallVector<double> transform = {};
  int64_t group = 1; ///< Of that packing too.
  /// The kernel takes any layout, and the preference is not worth a copy that
  /// would be larger than what the operand views.
  bool mayBroadcast = false;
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

  /// A strategy may be only for ops where some size is small. If only the sizes
  /// at run time decide that, it becomes the fast path in the kernel of the
  /// next best strategy, and must work with that strategy's layouts.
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

  /// The variants that its kernel can be generated in: the best by its own
  /// estimate, and then those that are worth measuring.
  virtual SmallVector<Variant> variants(Operation *, Goal) const {
    return {Variant()};
  }

  /// Its variant as the fast path of a strategy whose variant is `general`.
  /// Nothing if it cannot work with the layouts of that variant.
  virtual std::optional<Variant>
  fastPathVariant(Operation *op, const Variant & /*general*/, Goal goal) const {
    return variants(op, goal).front();
  }

  /// Its time, by its own estimate, divided by that of the direct algorithm.
  virtual double timeRatio(Operation *) const { return 1; }

  /// For `--dump strategies`: the microkernel that it runs `op` on, if any.
  virtual StringRef microkernelNameOf(Operation *) const { return {}; }

  /// Changes an op for which it was chosen, for example to pad its input.
  virtual void prepare(Operation *) const {}

  /// Whether the pointwise ops that make its operands can join the kernel.
  /// Those that follow the result always can.
  virtual bool takesPrologue() const { return false; }

  virtual OperandLayout layoutOf(OpOperand &) const { return {}; }

  /// The axis of the result that the kernel writes a vector at a time. With
  /// `likeInput`, the result has the order of the first operand.
  virtual int64_t vectorAxis(Operation *op) const = 0;
  static constexpr int64_t likeInput = -1;

  /// For a convolution whose tasks go through the pixels of the result in
  /// order: when it stores a pixel, it has finished all that are so many before
  /// it.
  virtual std::optional<int64_t> pixelsInFlight(Operation *) const {
    return std::nullopt;
  }

  /// The bytes of scratch memory that each thread needs.
  virtual Size workspace(Operation *) const { return 0; }

  /// If the kernel can fetch the panels of a packed operand from the weights
  /// file one by one, the workspace that that takes.
  virtual std::optional<Size> workspaceToStream(Operation *) const {
    return std::nullopt;
  }

  /// The variant that was chosen for `op`, as the strategy's own struct.
  template <VariantStruct Struct>
  Struct variantOf(Operation *op) const {
    plan::StrategyAttr chosen = plan::strategyOf(op);
    if (chosen.getLabel() != name)
      chosen = chosen.getFastPath();
    std::optional<Struct> variant =
        chosen.getVariants().forCpu(cpuName()).as<Struct>();
    if (!variant) // Only IR that was written by hand can get here.
      llvm::reportFatalUsageError(Twine("a variant of ") + name +
                                  " must have the form " +
                                  Variant(Struct()).str());
    return *variant;
  }

  const std::string name;
  const StringRef opName;
  const int priority;

protected:
  /// The CPU that it generates code for, if it is for one.
  virtual StringRef cpuName() const { return {}; }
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

  /// `planned`, and what it becomes on each older CPU of the artifact.
  virtual VariantsByCpu variantsByCpu(Operation *, const Strategy &,
                                      const Variant &planned) const {
    return {planned};
  }

  /// For each thread of the kernel around `op`, with or without fetching its
  /// panels from the weights file.
  virtual Size workspaceOf(Operation *op, bool streams) const {
    const Strategy *usual = strategyOf(op), *fastPath = fastPathOf(op);
    Size bytes = !usual    ? 0
                 : streams ? usual->workspaceToStream(op).value_or(0)
                           : usual->workspace(op);
    return fastPath ? max(bytes, fastPath->workspace(op)) : bytes;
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
