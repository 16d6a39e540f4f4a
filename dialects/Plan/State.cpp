#include "dialects/Plan/State.h"

#include "dialects/Plan/Verify.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc::plan {

//===--- Queries ----------------------------------------------------------===//

int64_t StateAttr::getNumBuffers() const {
  return isCache() || getOnce() ? 1 : 2;
}

int64_t StateAttr::getBufferBytes() const {
  return llvm::alignTo(getBuffer().getTensor().getNumBytes().constantTerm(),
                       bufferAlignment);
}

Size StateAttr::getNumAdded() const {
  std::optional<int64_t> axis = getAxis();
  return axis ? getAfter()[*axis] - getBefore()[*axis] : 0;
}

Shape StateAttr::getKeptShape() const {
  Shape shape(getAfter());
  if (std::optional<int64_t> axis = getAxis(); axis && getTrimmed())
    shape[*axis] = min(shape[*axis], getWindow());
  return shape;
}

/// The buffer has room for the last run, so that this can be undone, and for
/// the next. A long window gets more, so that its rows are moved less often.
StateAttr StateAttr::withWindow(int64_t window, bool trimmed) const {
  auto mostAdded = static_cast<int64_t>(getNumAdded().bounds().hi);
  Shape capacity(getBuffer().getShape());
  capacity[getAxis().value_or(0)] =
      window + std::max(2 * mostAdded, window / 8);
  return get(getContext(), getLabel(), getBefore(), getAfter(),
             BufferType::get(getContext(), capacity,
                             getBuffer().getElementType(),
                             getBuffer().getDevice()),
             getAxis(), window, trimmed, /*once=*/false);
}

StateAttr stateNamedBy(Operation *op) {
  return TypeSwitch<Operation *, StateAttr>(op)
      .Case<StateReadOp, StateAppendOp, StateReplaceOp>(
          [](auto access) { return access.getStateAttr(); })
      .Default([](Operation *) { return StateAttr(); });
}

/// What a branch gives for a result of its `graph.if`.
static Value valueGivenBy(Region &branch, Value result) {
  return branch.front().back().getOperand(
      cast<OpResult>(result).getResultNumber());
}

StateAttr stateUpdatedBy(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_nonnull<StateAppendOp, StateReplaceOp>(op))
    return stateNamedBy(op);
  auto choice = dyn_cast_or_null<graph::IfOp>(op);
  if (!choice)
    return nullptr;
  auto updatedIn = [&](Region &branch) {
    Value given = valueGivenBy(branch, tensor);
    return given.getParentRegion() == &branch ? stateUpdatedBy(given) : nullptr;
  };
  StateAttr state = updatedIn(choice.getThenBranch());
  return state && state == updatedIn(choice.getElseBranch()) ? state : nullptr;
}

StateAttr stateHolding(Value root) {
  auto read = root.getDefiningOp<StateReadOp>();
  return read ? read.getState() : stateUpdatedBy(root);
}

/// It stands near the end of the model, so the search starts there.
StateCommitOp findCommit(func::FuncOp model) {
  for (Operation &op : llvm::reverse(model.front()))
    if (auto commit = dyn_cast<StateCommitOp>(op))
      return commit;
  return nullptr;
}

static StateAttr stateOfArgument(FunctionOpInterface model, unsigned position) {
  return model.getArgAttrOfType<StateAttr>(position, stateBufferAttr);
}

SmallVector<StateAttr> statesOf(func::FuncOp model) {
  SmallVector<StateAttr> states;
  for (unsigned position : llvm::seq(model.getNumArguments()))
    if (StateAttr state = stateOfArgument(model, position);
        state && (states.empty() || states.back() != state))
      states.push_back(state);
  if (StateCommitOp commit = states.empty() ? findCommit(model) : nullptr)
    return llvm::map_to_vector(commit.getValues(), stateUpdatedBy);
  return states;
}

//===--- Verifiers --------------------------------------------------------===//

LogicalResult StateAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                StringRef, graph::StoredShape before,
                                graph::StoredShape after, BufferType buffer,
                                std::optional<int64_t> axis, int64_t window,
                                bool trimmed, bool once) {
  ArrayRef<Size> capacity = buffer.getShape();
  if (before.size() != capacity.size() || after.size() != capacity.size())
    return emitError() << "a state should have the rank " << capacity.size()
                       << " of its buffer, not " << before.size() << " and "
                       << after.size();
  if (!asStatic(capacity))
    return emitError() << "a state should have a static capacity, not "
                       << toString(capacity);
  if (dependsOnData(before) || dependsOnData(after))
    return emitError() << "a state should have sizes that are known before "
                          "the run";
  if (axis ? once || window < trimmed : window != 0 || trimmed)
    return emitError() << "only a cache can have a window, only one with a "
                          "window can be trimmed, and none is written once";
  if (!axis)
    return success();
  if (*axis < 0 || *axis >= std::ssize(capacity))
    return emitError() << "a state of rank " << capacity.size()
                       << " cannot grow along axis " << *axis;
  after[*axis] = before[*axis];
  if (after != before)
    return emitError() << "a cache should change only along axis " << *axis;
  return success();
}

/// Checks what all ops that name a state have in common. Kernels convert
/// between f32 and a half type as they load and store.
static LogicalResult verifyAccess(Operation *op, ArrayRef<Size> shape) {
  TensorType result = typeOf(op->getResult(0));
  Type element = result.getElementType(),
       stored = stateNamedBy(op).getBuffer().getElementType();
  if (result.getShape() != shape)
    return op->emitOpError("should give the state's shape ")
           << toString(shape) << ", not " << toString(result.getShape());
  if (element != stored && !(element.isF32() && isHalf(stored)))
    return op->emitOpError("cannot give elements of ")
           << element << " from a buffer of " << stored;
  if (auto model = op->getParentOfType<func::FuncOp>();
      !model || !findCommit(model))
    return op->emitOpError("should be in a model that has a plan.state_commit");
  return success();
}

LogicalResult StateReadOp::verify() {
  return verifyAccess(*this, getState().getBefore());
}

LogicalResult StateReplaceOp::verify() {
  if (getState().isCache())
    return emitOpError("cannot replace a cache, which has only one buffer");
  return verifyAccess(*this, getState().getAfter());
}

int64_t StateAppendOp::getAxis() { return getState().getAxis().value_or(0); }

LogicalResult StateAppendOp::verify() {
  if (!getState().isCache())
    return emitOpError("should name a state that grows along an axis");
  if (failed(verifyAccess(*this, getState().getAfter())))
    return failure();

  int64_t axis = getAxis();
  Size length = getState().getBefore()[axis];
  for (Value input : getInputs()) {
    Shape shape(getType().getShape());
    if (axis < typeOf(input).getRank())
      shape[axis] = shapeOf(input)[axis];
    if (input.getType() != TensorType::get(shape, getType().getElementType()))
      return emitOpError("should have inputs that differ from its result only "
                         "along axis ")
             << axis << ", not " << input.getType();
    length += shape[axis];
  }
  if (length != getType().getShape()[axis])
    return emitOpError("should make the cache's length ")
           << toString(getType().getShape()[axis]) << ", not "
           << toString(length);
  return success();
}

/// Adds the appends and replacements that make a state's next value.
static void collectUpdates(Value next, DenseSet<Operation *> &updates) {
  Operation *op = next.getDefiningOp();
  updates.insert(op);
  for (Region &branch : op->getRegions())
    collectUpdates(valueGivenBy(branch, next), updates);
}

/// Each path through the model must update each state exactly once. Two updates
/// on one path would write to the same memory.
LogicalResult StateCommitOp::verify() {
  DenseMap<StringRef, StateAttr> committed;
  DenseSet<Operation *> updates;
  for (auto [position, next] : llvm::enumerate(getValues())) {
    StateAttr state = stateUpdatedBy(next);
    if (!state)
      return emitOpError("should have the next value of a state as operand ")
             << position;
    if (!committed.try_emplace(state.getLabel(), state).second)
      return emitOpError("has two values for the state '")
             << state.getLabel() << "'";
    collectUpdates(next, updates);
  }

  for (Operation *op : tensorOpsIn((*this)->getParentOp())) {
    if (isa<StateCommitOp>(op) && op != *this)
      return op->emitOpError("should be the only one in its model");
    StateAttr state = stateNamedBy(op);
    if (state && committed.lookup(state.getLabel()) != state)
      return op->emitOpError("should name a state that the model commits");
    if (state && !isa<StateReadOp>(op) && !updates.contains(op))
      return op->emitOpError("should be the only update of '")
             << state.getLabel() << "' on its path to the commit";
  }
  return success();
}

LogicalResult verifyStateBuffer(FunctionOpInterface model, unsigned position) {
  StateAttr state = stateOfArgument(model, position);
  if (Type type = model.getArgumentTypes()[position]; type != state.getBuffer())
    return model->emitOpError("should have ")
           << state.getBuffer() << " as a buffer of the state '"
           << state.getLabel() << "', not " << type;
  if (position > 0 && stateOfArgument(model, position - 1) == state)
    return success();

  unsigned end = position, count = model.getNumArguments();
  while (end < count && stateOfArgument(model, end) == state)
    ++end;
  if (end - position != state.getNumBuffers())
    return model->emitOpError("should have ")
           << state.getNumBuffers() << " consecutive buffers for the state '"
           << state.getLabel() << "', not " << end - position;
  if (end < count && !stateOfArgument(model, end))
    return model->emitOpError("should have its inputs and outputs before the "
                              "buffers of its state");
  return success();
}

} // namespace onnxc::plan
