// One forward sweep. A result takes the order that its kernel writes best: its
// strategy's, or else that of its inputs, which is how channels-last spreads
// through a network. A later reshape or output that would need a copy can
// override that order.

#include "dialects/Plan/Layout.h"
#include "dialects/Plan/Signature.h"
#include "dialects/Plan/State.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/Passes.h"
#include "passes/Plan/MapLayout.h"
#include "passes/Plan/Storage.h"
#include "passes/Strategy.h"

namespace onnxc {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "passes/Passes.h.inc"

using plan::Strided;

static Axes rowMajorOrder(Value tensor) {
  return axesBetween(0, typeOf(tensor).getRank());
}

/// The last axis of `order` that has more than one element.
static int64_t innermostOf(ArrayRef<int64_t> order, ArrayRef<Size> shape) {
  for (int64_t axis : llvm::reverse(order))
    if (shape[axis] != 1)
      return axis;
  return -1;
}

static Axes inheritedOrder(ValueRange inputs, Value result) {
  auto strides = llvm::map_to_vector(
      inputs, [](Value input) { return plan::layoutOf(input).strides; });
  return plan::prevailingOrder(strides, typeOf(result).getRank());
}

/// The inputs whose order the result may inherit. That of a map qualifies if
/// the map keeps its rank and the index of its innermost axis, as pooling does.
static SmallVector<Value> alignedInputs(plan::GroupOp group) {
  auto isAligned = [&](OpOperand &use, Value input) {
    auto map = dyn_cast<graph::MapOp>(use.getOwner());
    if (!map)
      return true;
    int64_t axis = innermostOf(plan::orderOf(plan::layoutOf(input).strides),
                               shapeOf(input));
    if (axis < 0 || typeOf(input).getRank() != map.getType().getRank())
      return false;
    Value tensor = map.getBody().getArgument(map.getIndices().size() +
                                             use.getOperandNumber());
    return llvm::all_of(tensor.getUsers(), [&](Operation *read) {
      return cast<graph::ReadOp>(read).getIndices()[axis] ==
             map.getIndices()[axis];
    });
  };
  SmallVector<Value> aligned;
  for (BlockArgument argument : group.getBody().getArguments()) {
    Value input = group.getInputs()[argument.getArgNumber()];
    if (llvm::all_of(argument.getUses(),
                     [&](OpOperand &use) { return isAligned(use, input); }))
      aligned.push_back(input);
  }
  return aligned;
}

/// If `result` in this order would be copied for its only user, perhaps behind
/// transposes: the order that avoids the copy.
static std::optional<Axes> orderWantedInstead(Value result,
                                              ArrayRef<int64_t> order) {
  Strided layout = Strided::dense(result, order);
  Axes wanted = rowMajorOrder(result);
  for (Value value = result; value.hasOneUse();) {
    Operation *user = *value.user_begin();
    if (isa<func::ReturnOp>(user))
      return layout.isRowMajor(value) ? std::nullopt : std::optional(wanted);
    if (!isa<graph::TransposeOp, graph::ReshapeOp>(user))
      break;
    std::optional<Strided> next = layout.through(user);
    auto transpose = dyn_cast<graph::TransposeOp>(user);
    if (!next || !transpose)
      return next ? std::nullopt : std::optional(wanted);
    layout = *next;
    wanted = pick(wanted, transpose.getPermutation());
    value = transpose;
  }
  return std::nullopt;
}

/// The order to copy a reshape's input into. If it can, that keeps the
/// innermost axis among the innermost, as a shuffle of channels that are last
/// wants.
static Axes orderToReshape(graph::ReshapeOp reshape) {
  Value input = reshape.getInput();
  Axes rowMajor = rowMajorOrder(input);
  int64_t rank = std::ssize(rowMajor),
          axis = innermostOf(plan::orderOf(plan::layoutOf(input).strides),
                             shapeOf(input));
  if (axis < 0 || llvm::any_of(reshape->getUsers(),
                               llvm::IsaPred<func::ReturnOp, graph::CallOp>))
    return rowMajor;
  for (int64_t count = 1; count < rank; ++count)
    for (int64_t first = std::max<int64_t>(axis + 1 - count, 0);
         first <= std::min(axis, rank - count); ++first) {
      Axes order = rowMajor;
      std::rotate(order.begin() + first, order.begin() + first + count,
                  order.end());
      if (Strided::dense(input, order).through(reshape))
        return order;
    }
  return rowMajor;
}

/// The copy runs on the device that computes the tensor. That of an input or a
/// constant runs on the device of its user.
static Value newCopy(OpOperand &use, ArrayRef<int64_t> order) {
  OpBuilder b(use.getOwner());
  auto copy = plan::CopyOp::create(b, use.get().getLoc(), use.get(), order);
  plan::setDevice(copy, plan::deviceThatWrites(rootOf(use.get()))
                            .value_or(plan::deviceOf(use.getOwner())));
  return copy;
}

namespace {
class LayoutAssigner {
public:
  explicit LayoutAssigner(const Target &target) : target(target) {}

  void visit(Operation *op) {
    if (auto group = dyn_cast<plan::GroupOp>(op))
      return visitGroup(group);
    if (isa<graph::ConcatOp, plan::PlaceOp>(op))
      return setOrder(op, inheritedOrder(op->getOperands(), op->getResult(0)));
    if (isa<func::ReturnOp>(op))
      return visitOutputs(op);
    if (isa<graph::CallOp>(op))
      llvm::for_each(op->getOpOperands(),
                     [&](OpOperand &use) { makeContiguous(use); });
    if (isa<graph::ResultsOp>(op) && isa<graph::LoopOp>(op->getParentOp()))
      return visitLoopResults(op);
    if (auto reshape = dyn_cast<graph::ReshapeOp>(op);
        reshape && !plan::layoutOf(reshape.getInput()).through(op))
      copy(reshape.getInputMutable(), orderToReshape(reshape));
  }

private:
  void copy(OpOperand &use, ArrayRef<int64_t> order) {
    OpBuilder b(use.getOwner());
    Value &copied =
        copies[{use.get(), b.getDenseI64ArrayAttr(order), b.getBlock()}];
    if (!copied)
      copied = newCopy(use, order);
    use.set(copied);
  }

  void makeContiguous(OpOperand &use) {
    if (!plan::layoutOf(use.get()).isContiguous(use.get()))
      copy(use, rowMajorOrder(use.get()));
  }

  /// The next carried values overwrite the old, so none may be a view of one.
  void visitLoopResults(Operation *results) {
    Block *body = results->getBlock();
    for (auto [next, old] :
         llvm::zip(results->getOpOperands(), body->getArguments())) {
      auto root = dyn_cast<BlockArgument>(plan::layoutOf(next.get()).root);
      if (next.get() != old && root && root.getOwner() == body)
        copy(next, rowMajorOrder(next.get()));
    }
  }

  /// With `pinned`, the innermost axis must stay as it is in `natural`.
  static void setOrder(Operation *op, Axes natural, bool pinned = false) {
    auto place = dyn_cast<plan::PlaceOp>(op);
    Value result = place ? place.getWhole() : op->getResult(0);
    std::optional<Axes> wanted = orderWantedInstead(result, natural);
    if (wanted && (!pinned || innermostOf(*wanted, shapeOf(result)) ==
                                  innermostOf(natural, shapeOf(result))))
      natural = *wanted;
    plan::setResultOrder(op, natural);
  }

  /// A copy for a kernel keeps the type that a tensor is stored in.
  static OpOperand &beforeWidening(OpOperand &use) {
    auto widen = use.get().getDefiningOp<graph::WidenOp>();
    if (!widen)
      return use;
    Operation *own = OpBuilder(use.getOwner()).clone(*widen);
    use.set(own->getResult(0));
    return own->getOpOperand(0);
  }

  /// Whether a tensor is bytes that a map, such as padding, makes for one user.
  /// To write them in another order then costs less than a copy.
  static bool gathersBytes(Value tensor) {
    auto group = tensor.getDefiningOp<plan::GroupOp>();
    return group && tensor.hasOneUse() &&
           typeOf(tensor).getElementType().isInteger(8) &&
           group.getBody()
               .front()
               .getTerminator()
               ->getOperand(0)
               .getDefiningOp<graph::MapOp>();
  }

  void visitGroup(plan::GroupOp group) {
    for (auto [input, argument] :
         llvm::zip(group->getOpOperands(), group.getBody().getArguments())) {
      OperandLayout wanted = target.layoutFor(argument);
      if (wanted.order.empty() || wanted.isForConstants ||
          goesInPanels(input.get(), wanted))
        continue;
      int64_t axis = wanted.order.back();
      plan::Strided layout = plan::layoutOf(input.get());
      if (wanted.mayBroadcast && typeOf(layout.root).getNumElements() !=
                                     typeOf(argument).getNumElements())
        continue;
      if (shapeOf(argument)[axis] == 1 || layout.strides[axis] == 1)
        continue;
      if (gathersBytes(input.get()))
        plan::setResultOrder(input.get().getDefiningOp(), wanted.order);
      else
        copy(beforeWidening(input), wanted.order);
    }
    Operation *anchor = plan::findAnchor(group.getBody());
    const Strategy *strategy = target.strategyOf(anchor);
    if (!strategy) {
      setOrder(group, inheritedOrder(alignedInputs(group), group));
      if (plan::deviceOf(group) == plan::host)
        avoidGathers(group);
      return;
    }
    int64_t axis = strategy->vectorAxis(anchor);
    Value first;
    if (axis == Strategy::likeInput)
      first = group.getInputs()[cast<BlockArgument>(anchor->getOperand(0))
                                    .getArgNumber()];
    setOrder(group,
             first ? inheritedOrder(first, group)
                   : plan::orderWithInnermost(group.getType().getRank(), axis),
             /*pinned=*/true);
  }

  void avoidGathers(plan::GroupOp group) {
    int64_t axis = innermostOf(plan::resultOrderOf(group), shapeOf(group));
    std::optional<MapLayout> better = findMapLayout(group, axis);
    if (!better)
      return;
    for (const auto &[position, order] : better->copies)
      copy(group->getOpOperand(position), order);
    if (better->vectorAxis != axis)
      setOrder(group,
               plan::orderWithInnermost(group.getType().getRank(),
                                        better->vectorAxis),
               /*pinned=*/true);
  }

  /// A direct output is a row-major buffer of its own, which a kernel writes.
  void visitOutputs(Operation *outputs) {
    auto model = cast<func::FuncOp>(outputs->getParentOp());
    DenseSet<Value> taken;
    for (OpOperand &output : outputs->getOpOperands()) {
      Value value = output.get();
      if (!plan::Port(typeOf(value),
                      model.getResultAttrDict(output.getOperandNumber()))
               .isDirect()) {
        makeContiguous(output);
        continue;
      }
      Strided layout = plan::layoutOf(value);
      bool isWritten =
          isa_and_nonnull<plan::GroupOp, plan::CopyOp, graph::ConcatOp,
                          graph::IfOp, graph::LoopOp, graph::CallOp>(
              layout.root.getDefiningOp()) &&
          !dependsOnData(shapeOf(layout.root)) &&
          !plan::stateHolding(layout.root);
      if (!isWritten || !layout.isRowMajor(value) ||
          !taken.insert(layout.root).second)
        output.set(newCopy(output, rowMajorOrder(value)));
    }
  }

  const Target &target;
  DenseMap<std::tuple<Value, Attribute, Block *>, Value> copies;
};

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  explicit AssignLayouts(const Target &target) : target(target) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      LayoutAssigner assigner(target);
      for (Operation *op : tensorOpsIn(model))
        assigner.visit(op);
    }
  }

  const Target &target;
};
} // namespace

std::unique_ptr<Pass> createAssignLayouts(const Target &target) {
  return std::make_unique<AssignLayouts>(target);
}

} // namespace onnxc
