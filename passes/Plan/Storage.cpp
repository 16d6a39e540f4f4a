#include "passes/Plan/Storage.h"

#include "dialects/Plan/State.h"

namespace onnxc {

using plan::Strided;

/// A smaller weight is read at once, rather than a panel at a time for each
/// block of rows.
constexpr int64_t minBytesByPanels = 128 << 10;

/// The axis along the panels is stored in full even where it is only broadcast,
/// and so is each axis if elements are grouped.
static bool isStoredInFull(int64_t axis, const OperandLayout &wanted) {
  return axis == wanted.order.back() || wanted.group > 1;
}

bool goesInPanels(Value tensor, const OperandLayout &wanted) {
  return wanted.panelWidth && plan::isPackable(tensor) &&
         llvm::all_of(wanted.order, [&](int64_t axis) {
           return !isStoredInFull(axis, wanted) ||
                  shapeOf(tensor)[axis].isStatic();
         });
}

Storage::Storage(ImplicitLocOpBuilder &b, func::FuncOp model,
                 const SizeFacts &facts, bool streams)
    : b(b), model(model), facts(facts), streams(streams),
      transfersPorts(plan::memoryOf(plan::deviceOf(model)) != plan::host) {
  if (streams)
    model->setAttr(plan::streamsWeightsAttr, b.getUnitAttr());
}

Value Storage::weight(Value constant, plan::PackingAttr packing,
                      ArrayRef<Size> shape, plan::DeviceAttr memory) {
  ElementsAttr value = constant.getDefiningOp<graph::ConstantOp>().getValue();
  Value &buffer = weights[{value, packing, memory}];
  if (!buffer)
    buffer = declare<plan::WeightOp>(
        TensorType::get(shape, typeOf(constant).getElementType()), memory,
        value, packing, /*offset=*/IntegerAttr());
  return buffer;
}

/// The ports follow the arguments that are still tensors.
Value Storage::allocate(TensorType type, plan::DeviceAttr memory,
                        BlockArgument port) {
  return declare<plan::AllocOp>(
      facts.isKnownAhead(type) ? facts.capacityOf(type) : type, memory,
      ValueRange(),
      port ? b.getI64IntegerAttr(port.getArgNumber() - model.getNumArguments())
           : nullptr,
      /*block=*/IntegerAttr(), /*parts=*/graph::SizesAttr());
}

Value Storage::bufferOf(Value root) {
  if (Value buffer = buffers.lookup(root))
    return buffer;
  if (auto read = root.getDefiningOp<plan::StateReadOp>())
    return stateBuffers.at(read.getState()).front();
  if (plan::StateAttr state = plan::stateUpdatedBy(root))
    return stateBuffers.at(state).back();
  TensorType type = typeOf(root);
  if (Type stored = plan::storedTypeOf(root.getDefiningOp()))
    type = TensorType::get(type.getShape(), stored);
  plan::DeviceAttr writer = plan::deviceThatWrites(root).value_or(plan::host);
  Value buffer = allocate(type, plan::memoryOf(writer), outputs.lookup(root));
  return buffers[root] = buffer;
}

void Storage::assignOutput(Value root, BlockArgument port) {
  if (transfersPorts)
    outputs[root] = port;
  else
    assign(root, port);
}

void Storage::finishOutputs() {
  for (auto [root, port] : outputs)
    plan::TransferOp::create(b, bufferOf(root), port);
}

Value Storage::bufferOn(Value root, plan::DeviceAttr memory) {
  if (root.getDefiningOp<graph::ConstantOp>())
    return weight(root, nullptr, shapeOf(root), memory);
  Value original = bufferOf(root);
  auto port =
      plan::stateHolding(root) ? nullptr : dyn_cast<BlockArgument>(original);
  if (port ? !transfersPorts : plan::memoryOf(original) == memory)
    return original;
  for (Block *block = b.getBlock(); block;
       block = block->getParentOp()->getBlock())
    if (Value mirror = mirrors.lookup({root, memory, block}))
      return mirror;

  // The inputs come first, so that no transfer separates a device's launches.
  OpBuilder::InsertionGuard guard(b);
  if (port)
    b.setInsertionPointToStart(&model.front());
  Value mirror = allocate(plan::tensorIn(original), memory, port);
  if (plan::isDynamic(mirror))
    plan::ReserveOp::create(b, mirror);
  plan::TransferOp::create(b, original, mirror);
  return mirrors[{root, memory, b.getBlock()}] = mirror;
}

Strided Storage::prepare(Value result, bool keeping) {
  if (Value buffer = bufferOf(result); plan::isDynamic(buffer))
    plan::ReserveOp::create(b, buffer, keeping);
  return plan::layoutOf(result);
}

Access Storage::access(Value buffer, const Strided &place, Value tensor,
                       plan::PanelsAttr panels) {
  Type stored = plan::tensorIn(buffer).getElementType();
  return {buffer, place.offset,
          b.getAttr<plan::LayoutAttr>(
              place.strides, panels,
              stored == typeOf(tensor).getElementType() ? nullptr : stored)};
}

Access Storage::write(const Strided &tensor) {
  return access(bufferOf(tensor.root), tensor, tensor.root);
}

Access Storage::readInPlace(Value tensor) {
  Strided place = plan::layoutOf(tensor);
  return access(bufferOn(place.root, plan::host), place, tensor);
}

Value Storage::load(Value weight, const Size &offset, const Size &count) {
  auto type = TensorType::get({count}, plan::tensorIn(weight).getElementType());
  Value copy = allocate(type, plan::host);
  plan::CallOp::create(b, plan::loadRoutine, ValueRange{weight, copy},
                       Shape{offset, 0}, b.getTypeArrayAttr({type, type}),
                       Shape(), StringAttr());
  return copy;
}

Access Storage::read(Value tensor, plan::DeviceAttr memory) {
  Strided place = plan::layoutOf(tensor);
  Access whole = access(bufferOn(place.root, memory), place, tensor);
  if (!streams || !whole.buffer.getDefiningOp<plan::WeightOp>())
    return whole;
  // Load only the range that the view covers, where that is known before the
  // run.
  Size stored = plan::tensorIn(whole.buffer).getNumElements(), span = 1;
  bool ascends = true;
  for (auto [size, stride] :
       llvm::zip(shapeOf(tensor), whole.layout.getStrides())) {
    span += (size - 1) * stride;
    ascends &= provedAtMost(0, stride);
  }
  if (!ascends || dependsOnData({span, whole.offset}))
    return {load(whole.buffer, 0, stored), whole.offset, whole.layout};
  span = clamp(min(span, stored - whole.offset), 0, stored);
  return {load(whole.buffer, max(whole.offset, 0), span), 0, whole.layout};
}

Access Storage::readPacked(Value tensor, const OperandLayout &wanted,
                           plan::DeviceAttr memory, bool canFetchPanels) {
  // An axis that is only broadcast stays so, and is stored once.
  Strided source = plan::layoutOf(tensor);
  SmallVector<int64_t> sizes, steps;
  for (int64_t axis : wanted.order) {
    bool repeats = source.strides[axis] == 0 && !isStoredInFull(axis, wanted);
    sizes.push_back(repeats ? 1 : shapeOf(tensor)[axis].constantTerm());
    steps.push_back(source.strides[axis].constantTerm());
    canFetchPanels &= shapeOf(tensor)[axis] == sizes.back();
  }
  Shape stored{llvm::divideCeilSigned(sizes.back(), wanted.panelWidth)};
  llvm::append_range(stored, ArrayRef(sizes).drop_back());
  stored.back() = ceilDiv(stored.back(), wanted.group);
  stored.push_back(wanted.panelWidth * wanted.group);

  Shape storedStrides = rowMajorStrides(stored), strides(sizes.size());
  for (auto [k, axis] : llvm::enumerate(wanted.order))
    strides[axis] = stored[k + 1] == 1 ? 0 : storedStrides[k + 1];
  if (wanted.group > 1) // This holds for the first element of each group.
    strides[wanted.order.end()[-2]] = wanted.panelWidth;
  DenseF64ArrayAttr transform;
  if (!wanted.transform.empty()) {
    transform = b.getDenseF64ArrayAttr(wanted.transform);
    Size columns = product(ArrayRef(stored).drop_front().drop_back(2));
    stored = {stored.front(), floorDiv(transform.size(), columns),
              stored.end()[-2], stored.back()};
  }
  auto packing = b.getAttr<plan::PackingAttr>(
      source.offset.constantTerm(), b.getDenseI64ArrayAttr(sizes),
      b.getDenseI64ArrayAttr(steps), wanted.panelWidth, transform,
      wanted.group);
  Value buffer = weight(source.root, packing, stored, memory);
  bool byPanels = streams && canFetchPanels &&
                  provedAtMost(minBytesByPanels, plan::footprint(buffer));
  auto panels = b.getAttr<plan::PanelsAttr>(
      wanted.order.back(), wanted.panelWidth,
      rowMajorStrides(stored)[0].constantTerm(), byPanels, /*group=*/1);
  return access(streams && !byPanels ? load(buffer, 0, product(stored))
                                     : buffer,
                {source.root, 0, strides}, tensor,
                wanted.isForConstants ? nullptr : panels);
}

void Storage::notePacked(Value tensor, const OperandLayout &wanted) {
  if (!streams && !transfersPorts && wanted.order == Axes{0, 1} &&
      wanted.transform.empty() && !wanted.isForConstants)
    packedMatrices.try_emplace(rootOf(tensor), tensor, wanted);
}

std::optional<Access> Storage::readFromPanels(Value table) {
  auto found = packedMatrices.find(rootOf(table));
  if (found == packedMatrices.end())
    return std::nullopt;
  const auto &[matrix, wanted] = found->second;
  Strided own = plan::layoutOf(table), other = plan::layoutOf(matrix);
  if (own.offset != other.offset ||
      !llvm::equal(own.strides, llvm::reverse(other.strides)) ||
      !llvm::equal(shapeOf(table), llvm::reverse(shapeOf(matrix))))
    return std::nullopt;
  Access packed =
      readPacked(matrix, wanted, plan::host, /*canFetchPanels=*/false);
  plan::PanelsAttr panels = packed.layout.getPanels();
  return access(packed.buffer,
                {own.root, 0, Shape(llvm::reverse(packed.layout.getStrides()))},
                table,
                b.getAttr<plan::PanelsAttr>(/*axis=*/0, panels.getWidth(),
                                            panels.getStride(),
                                            /*streamed=*/false, wanted.group));
}

} // namespace onnxc
