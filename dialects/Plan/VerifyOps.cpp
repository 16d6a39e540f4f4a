// The verifiers of single ops. Each takes time in proportion to its own op.

#include "dialects/Graph/Verify.h"
#include "dialects/Plan/Verify.h"
#include "lib/Support/Symbols.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>

namespace onnxc::plan {

//===--- Groups and kernels -----------------------------------------------===//

LogicalResult verifyOrder(Operation *op, ArrayRef<int64_t> order) {
  int64_t rank = typeOf(op->getResult(0)).getRank();
  if (std::ssize(order) != rank || !isPermutationVector(order))
    return op->emitOpError("should have an order that permutes its ")
           << rank << " axes, not [" << order << "]";
  return success();
}

static LogicalResult verifyBody(Operation *op) {
  Block &body = op->getRegion(0).front();
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op->emitOpError("should end in plan.yield");
  if (int64_t anchors = llvm::count_if(body, isAnchor); anchors > 1)
    return op->emitOpError("should have at most 1 heavy op or reduction, not ")
           << anchors;
  for (Operation &inner : body)
    if (belongsTo<graph::View>(&inner) ||
        isa<graph::ConcatOp, graph::ConstantOp, StateReadOp, StateAppendOp,
            StateReplaceOp>(inner))
      return op->emitOpError("cannot hold ") << inner.getName();
  return success();
}

LogicalResult GroupOp::verify() {
  if (!llvm::equal(getBody().getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("should have a body that takes its inputs (")
           << getInputs().getTypes() << "), not ("
           << getBody().getArgumentTypes() << ")";
  if (failed(verifyBody(*this)))
    return failure();
  if (Type yielded = getBody().front().back().getOperand(0).getType();
      yielded != getType())
    return emitOpError("should yield ") << getType() << ", not " << yielded;
  std::optional<ArrayRef<int64_t>> order = getOrder();
  return order ? verifyOrder(*this, *order) : success();
}

LogicalResult CopyOp::verify() { return verifyOrder(*this, getOrder()); }

LogicalResult PieceOp::verify() {
  Size symbol = getSymbol();
  if (!symbol.asSymbol() || !isPieceSize(*symbol.asSymbol()) ||
      symbol.bounds().lo < 1 || dependsOnData(getUnits()))
    return emitOpError("should give a symbol such as @1, which is at least 1, "
                       "some units that are known before the run");
  return success();
}

LogicalResult PlaceOp::verify() {
  Shape shape(shapeOf(getInput()));
  if (getAxis() < 0 || getAxis() >= std::ssize(shape) ||
      getType().getRank() != std::ssize(shape))
    return emitOpError("should keep its rank, and have one of those axes");
  shape[getAxis()] = getType().getShape()[getAxis()];
  if (!getResult().hasOneUse() ||
      !isa<graph::ResultsOp>(*getResult().user_begin()) ||
      getResult().use_begin()->getOperandNumber() >=
          (*this)->getParentOp()->getNumResults() ||
      getWhole().getType() != getType() ||
      getType() !=
          TensorType::get(shape, getInput().getType().getElementType()))
    return emitOpError("should give a result of its loop, which differs from "
                       "the piece only along the axis");
  return success();
}

/// The CPUs are numbered from zero. Each has one general function, and at most
/// one fast path.
static LogicalResult verifyEntries(KernelOp kernel, ArrayAttr entries) {
  struct Count {
    int64_t general = 0, fastPaths = 0;
  };
  std::map<int64_t, Count> byCpu{{0, {}}};
  for (auto entry : entries.getAsRange<EntryAttr>()) {
    Count &count = byCpu[entry.getCpu()];
    ++(entry.getUnless() ? count.fastPaths : count.general);
  }
  int64_t expected = 0;
  for (auto [cpu, count] : byCpu) {
    if (cpu != expected)
      return kernel.emitOpError("should have its next entries for CPU ")
             << expected << ", not for CPU " << cpu;
    if (count.general != 1 || count.fastPaths > 1)
      return kernel.emitOpError(
          formatv("should have 1 general entry and at most 1 fast path for "
                  "CPU {0}, not {1} and {2}",
                  cpu, count.general, count.fastPaths));
    ++expected;
  }
  return success();
}

LogicalResult KernelOp::verify() {
  if (failed(verifyBody(*this)) ||
      failed(expectCount(*this, "layouts, for its arguments and its result",
                         getLayouts().size(), getBody().getNumArguments() + 1)))
    return failure();
  for (unsigned position : llvm::seq(getLayouts().size())) {
    Type type = getTensor(position).getType();
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor)
      return emitOpError("should take tensors, not ") << type;
    if (int64_t strides = std::ssize(getLayout(position).getStrides());
        strides != tensor.getRank())
      return emitOpError("should have ")
             << tensor.getRank() << " strides in layout " << position
             << ", not " << strides;
  }
  if (getLayout(getBody().getNumArguments()).getPanels())
    return emitOpError("should write its result with strides, not in panels");
  ArrayAttr entries = getEntriesAttr();
  return entries ? verifyEntries(*this, entries) : success();
}

//===--- Launches ---------------------------------------------------------===//

/// `what` names the buffer in the message.
static LogicalResult expectMemory(Operation *op, const Twine &what,
                                  Value buffer, DeviceAttr expected) {
  if (memoryOf(buffer) == expected)
    return success();
  return op->emitOpError("should have ")
         << what << " on " << nameOf(expected) << ", not on "
         << nameOf(memoryOf(buffer));
}

static Type elementIn(Value buffer) {
  return cast<BufferType>(buffer.getType()).getElementType();
}

static LogicalResult expectElements(Operation *op, const Twine &what,
                                    Value buffer, Type expected) {
  if (elementIn(buffer) == expected)
    return success();
  return op->emitOpError("should have elements of ")
         << expected << " in " << what << ", not of " << elementIn(buffer);
}

LogicalResult LaunchOp::verify() {
  if (getOutput().getDefiningOp<WeightOp>())
    return emitOpError("should write to a port or a plan.alloc, not a weight");
  if (getWorkspace() && !getWorkspaceOp())
    return emitOpError("should get its workspace from a plan.workspace");
  return expectCount(*this, "offsets", getOffsets().size(),
                     getBuffers().size());
}

/// Panels exist only in a packed weight, or in a copy that was read from one.
static LogicalResult verifyPanels(LaunchOp launch, unsigned position,
                                  PanelsAttr panels) {
  auto weight = launch.getBuffers()[position].getDefiningOp<WeightOp>();
  if (panels.getStreamed() && (!weight || !launch.getWorkspace()))
    return launch.emitOpError("should have a weight as buffer ")
           << position << " and a workspace, to stream its panels";
  if (!weight)
    return success();
  PackingAttr packing = weight.getPackingAttr();
  if (packing && packing.getWidth() == panels.getWidth())
    return success();
  return launch.emitOpError("should have buffer ")
         << position << " packed in panels of " << panels.getWidth() << ", not "
         << (packing ? "of " + std::to_string(packing.getWidth()) : "unpacked");
}

/// A launch in a branch or a loop may never run, so its sizes need not fit.
static LogicalResult verifyOutputSize(LaunchOp launch, KernelOp kernel) {
  ArrayRef<Size> written = shapeOf(kernel.getYielded()),
                 available =
                     cast<BufferType>(launch.getOutput().getType()).getShape();
  if (written == available || !isa<func::FuncOp>(launch->getParentOp()) ||
      !asStatic(written) || !asStatic(available))
    return success();
  int64_t needed = product(written).constantTerm(),
          actual = product(available).constantTerm();
  if (actual >= needed)
    return success();
  return launch.emitOpError("should have an output of at least ")
         << needed << " elements, not " << actual;
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("should name a plan.kernel, and there is no ")
           << getKernelAttr();
  if (failed(expectCount(*this, "buffers for its kernel", getBuffers().size(),
                         kernel.getLayouts().size())))
    return failure();
  DeviceAttr memory = memoryOf(deviceOf(kernel));
  for (auto [position, buffer] : llvm::enumerate(getBuffers())) {
    LayoutAttr layout = kernel.getLayout(position);
    Type element = layout.getStored()
                       ? layout.getStored()
                       : typeOf(kernel.getTensor(position)).getElementType();
    if (failed(
            expectMemory(*this, "buffer " + Twine(position), buffer, memory)) ||
        failed(expectElements(*this, "buffer " + Twine(position), buffer,
                              element)) ||
        (layout.getPanels() &&
         failed(verifyPanels(*this, position, layout.getPanels()))))
      return failure();
  }
  return verifyOutputSize(*this, kernel);
}

LogicalResult DispatchOp::verify() {
  return expectCount(*this, "offsets", getOffsets().size(),
                     getBuffers().size());
}

LogicalResult TransferOp::verify() {
  bool hasPort = isa<BlockArgument>(getFrom()) || isa<BlockArgument>(getTo());
  if (!hasPort && memoryOf(getFrom()) == memoryOf(getTo()))
    return emitOpError("should copy between two devices, not within ")
           << nameOf(memoryOf(getTo()));
  if (failed(expectElements(*this, "its destination", getTo(),
                            elementIn(getFrom()))))
    return failure();
  Size from = tensorIn(getFrom()).getNumElements(),
       to = tensorIn(getTo()).getNumElements();
  if (from != to && provedDifferent(from, to))
    return emitOpError(formatv(
        "should have a destination of {0} elements, not {1}", from, to));
  return success();
}

LogicalResult CallOp::verify() {
  size_t count = getBuffers().size();
  if (failed(expectCount(*this, "offsets", getOffsets().size(), count)) ||
      failed(expectCount(*this, "types", getTypes().size(), count)))
    return failure();
  for (auto [position, buffer, type] :
       llvm::enumerate(getBuffers(), getTypes().getAsValueRange<TypeAttr>())) {
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor)
      return emitOpError("should pass tensors, not ") << type;
    if (failed(
            expectMemory(*this, "buffer " + Twine(position), buffer, host)) ||
        failed(expectElements(*this, "buffer " + Twine(position), buffer,
                              tensor.getElementType())))
      return failure();
  }
  return success();
}

//===--- Control flow -----------------------------------------------------===//

/// The host's program reads the scalars that decide sizes and branches.
static LogicalResult expectHostInteger(Operation *op, StringRef what,
                                       Value buffer, unsigned bits) {
  return success(
      succeeded(expectMemory(op, what, buffer, host)) &&
      succeeded(expectElements(op, what, buffer,
                               IntegerType::get(op->getContext(), bits))));
}

LogicalResult BindOp::verify() {
  return success(
      succeeded(expectSymbol(*this, getSymbol())) &&
      succeeded(expectHostInteger(*this, "its buffer", getBuffer(), 64)));
}

LogicalResult BranchOp::verify() {
  return expectHostInteger(*this, "its condition", getCondition(), 1);
}

LogicalResult LoopOp::verify() {
  if (getCondition() &&
      failed(expectHostInteger(*this, "its condition", getCondition(), 1)))
    return failure();
  return expectSymbol(*this, getIndex());
}

//===--- Memory -----------------------------------------------------------===//

/// The buffers that `op` lies above must be in the same arena as it.
static LogicalResult verifyBelow(Operation *op, ValueRange below,
                                 DeviceAttr memory) {
  for (Value buffer : below) {
    if (!buffer.getDefiningOp<AllocOp>() || isDynamic(buffer))
      return op->emitOpError("should lie above buffers of the arena, not above "
                             "a port, a weight or a block");
    if (failed(expectMemory(op, "the buffers below it", buffer, memory)))
      return failure();
  }
  return success();
}

LogicalResult WorkspaceOp::verify() {
  if (failed(expectCount(*this, "launch that uses it", getResult().getNumUses(),
                         1)))
    return failure();
  if (!provedMultiple(getBytes(), bufferAlignment))
    return emitOpError(formatv("should have a multiple of {0} bytes, not {1}",
                               bufferAlignment, getBytes()));
  auto launch = dyn_cast<LaunchOp>(*getResult().user_begin());
  if (!launch || launch->getBlock() != (*this)->getBlock())
    return emitOpError("should be used by a plan.launch in its own block");
  return verifyBelow(*this, getBelow(), memoryOf(launch.getOutput()));
}

LogicalResult ReserveOp::verify() {
  if (!getBuffer().getDefiningOp<AllocOp>() || !isDynamic(getBuffer()))
    return emitOpError("should have a plan.alloc whose size depends on data, "
                       "not ")
           << getBuffer().getType();
  return success();
}

LogicalResult WeightOp::verify() {
  TensorType stored = tensorIn(getResult());
  if (!asStatic(stored.getShape()))
    return emitOpError("should have a static shape, not ")
           << toString(stored.getShape());
  if (failed(expectElements(*this, "its buffer", getResult(),
                            getValue().getElementType())))
    return failure();
  if (int64_t elements = stored.getNumElements().constantTerm();
      !getPacking() && elements != getValue().getNumElements())
    return emitOpError("should have a buffer of ")
           << getValue().getNumElements() << " elements, not " << elements;
  if (uint64_t offset = getOffset().value_or(0); offset % bufferAlignment != 0)
    return emitOpError("should lie at a multiple of ")
           << bufferAlignment << " bytes, not at " << offset;
  return success();
}

LogicalResult AllocOp::verify() {
  auto model = cast<func::FuncOp>((*this)->getParentOp());
  if (std::optional<uint64_t> port = getPort();
      port && *port >= model.getNumArguments())
    return emitOpError("should stand for one of the model's ")
           << model.getNumArguments() << " ports, not for port " << *port;
  bool dynamic = isDynamic(getResult());
  if (getBlock() && !dynamic)
    return emitOpError("should lie in the arena, not in a block, as its size "
                       "does not depend on data");
  if (dynamic && !getBelow().empty())
    return emitOpError("should lie in a block, not in the arena, as its size "
                       "depends on data");
  return verifyBelow(*this, getBelow(), memoryOf(getResult()));
}

} // namespace onnxc::plan
