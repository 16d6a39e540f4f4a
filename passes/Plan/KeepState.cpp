#include "dialects/Graph/Builder.h"
#include "dialects/Plan/Signature.h"
#include "lib/Support/Error.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

#define GEN_PASS_DEF_KEEPSTATE
#include "passes/Passes.h.inc"

using namespace graph;

/// A model in half precision widens its cache to compute with it.
static Value beforeConversion(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_nonnull<CastOp, WidenOp>(op))
    return tensor;
  Type from = typeOf(op->getOperand(0)).getElementType(),
       to = typeOf(tensor).getElementType();
  return (isHalf(from) && to.isF32()) || (from.isF32() && isHalf(to))
             ? op->getOperand(0)
             : tensor;
}

/// The concatenation that makes `after` by appending to `before`, or null.
static ConcatOp findAppend(Value before, Value after) {
  auto concat = beforeConversion(after).getDefiningOp<ConcatOp>();
  if (!concat || plan::roomOf(concat))
    return nullptr;
  Value first = concat.getInputs().front();
  bool isWidened = isHalf(typeOf(before).getElementType()) &&
                   beforeConversion(first) == before;
  return first == before || isWidened ? concat : nullptr;
}

namespace {

class StateKeeper {
public:
  StateKeeper(func::FuncOp model, Type half)
      : model(model), outputs(model.front().getTerminator()), b(outputs),
        half(half) {}

  void run();

private:
  void keep(BlockArgument before, OpOperand &after);
  Shape settleSizes(Value before, Value after, int64_t appendedAxis);
  bool isFed(const Size &dim) {
    return llvm::any_of(model.getArguments(), [&](Value input) {
      return !nextValueOf(input) && llvm::is_contained(shapeOf(input), dim);
    });
  }

  func::FuncOp model;
  Operation *outputs;
  graph::Builder b;
  Type half;
  /// The dimensions that a run changes, and to what.
  SmallVector<std::pair<Size, Size>> lengths;
};

} // namespace

/// Returns the shape of `after`, in the sizes of `before` where it must keep
/// those.
Shape StateKeeper::settleSizes(Value before, Value after,
                               int64_t appendedAxis) {
  if (typeOf(before).getRank() != typeOf(after).getRank() ||
      typeOf(before).getElementType() != typeOf(after).getElementType())
    wrongUsage("it is {0}, and its output {1}", describeType(before.getType()),
               describeType(after.getType()));
  if (dependsOnData(shapeOf(after)))
    unsupported("the size of its output depends on data");
  Shape shape(shapeOf(after));
  for (auto [axis, old, next] : llvm::enumerate(shapeOf(before), shape)) {
    if (old == next)
      continue;
    if (!old.asSymbol() ||
        (std::cmp_not_equal(axis, appendedAxis) && isFed(old))) {
      if (provedDifferent(old, next))
        wrongUsage("its dimension {0} would become {1}; give that a range, as "
                   "with --dim past=0..2048",
                   old, next);
      b.require(next, Relation::Equal, old,
                "a dimension of the state would be {0}, and must stay {1}");
      next = old;
      continue;
    }
    for (const auto &[length, value] : lengths)
      if (length == old)
        b.require(next, Relation::Equal, value,
                  "a dimension of the state would be both {0} and {1}");
    lengths.emplace_back(old, next);
  }
  return shape;
}

void StateKeeper::keep(BlockArgument before, OpOperand &after) {
  TensorType type = typeOf(before);
  if (!plan::Port(type, model.getArgAttrDict(before.getArgNumber())).isDirect())
    unsupported("it is not a tensor of numbers");
  Shape capacity;
  for (const Size &size : type.getShape()) {
    if (!isBounded(size))
      wrongUsage("its dimension '{0}' needs a bound, as with --dim {0}=0..2048 "
                 "or --dim {0}=1",
                 size.asSymbol()->name);
    capacity.push_back(budgetedBytes(size));
  }
  if (isAbsurd(capacity))
    wrongUsage("its capacity of {0} is too large", toString(capacity));

  ConcatOp append = findAppend(before, after.get());
  Shape shape =
      settleSizes(before, after.get(), append ? append.getAxis() : -1);
  Type element = type.getElementType();
  Operation *maker = append;
  if (append) {
    element = half && element.isF32() ? half : element;
  } else {
    maker = plan::CopyOp::create(b, b(after.get()).reshape(shape),
                                 axesBetween(0, type.getRank()));
  }
  auto room =
      TypeAttr::get(plan::BufferType::get(TensorType::get(capacity, element)));
  maker->setAttr(plan::roomAttr, room);
  model.setArgAttr(before.getArgNumber(), plan::roomAttr, room);
  after.set(maker->getResult(0));
}

void StateKeeper::run() {
  auto eachState = [&](function_ref<void(BlockArgument, int64_t)> visit) {
    for (BlockArgument input : model.getArguments())
      if (std::optional<int64_t> next = nextValueOf(input))
        try {
          b.setLoc(input.getLoc());
          visit(input, *next);
        } catch (const Error &error) {
          throw Error(error.status,
                      formatv("--state: '{0}': {1}",
                              nodeNames(input.getLoc()).front(), error.what()));
        }
  };
  eachState([&](BlockArgument input, int64_t next) {
    keep(input, outputs->getOpOperand(next));
  });
  eachState([&](BlockArgument input, int64_t) {
    for (const Size &size : shapeOf(input))
      if (size.asSymbol() && !isFed(size) &&
          !llvm::is_contained(llvm::make_first_range(lengths), size))
        wrongUsage("nothing decides its dimension '{0}'; pin it with --dim",
                   size.asSymbol()->name);
  });
  model.setType(
      b.getFunctionType(model.getArgumentTypes(), outputs->getOperandTypes()));
}

namespace {
struct KeepState : impl::KeepStateBase<KeepState> {
  using KeepStateBase::KeepStateBase;

  void runOnOperation() override {
    OpBuilder b(&getContext());
    Type half = stored == "f16"    ? Type(b.getF16Type())
                : stored == "bf16" ? b.getBF16Type()
                                   : nullptr;
    for (auto model : getOperation().getOps<func::FuncOp>())
      try {
        StateKeeper(model, half).run();
      } catch (const Error &error) {
        report(model.getLoc(), error.status) << error.what();
        return signalPassFailure();
      }
  }
};
} // namespace

} // namespace onnxc
