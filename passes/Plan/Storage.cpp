#include "passes/Plan/Storage.h"

namespace onnxc {

using plan::Strided;

/// A smaller weight is read at once, rather than a panel at a time for each
/// block of rows.
constexpr int64_t minBytesByPanels = 128 << 10;

Storage::Storage(ImplicitLocOpBuilder &b, func::FuncOp model, bool streams)
    : b(b), model(model), streams(streams) {
  if (streams)
    model->setAttr(plan::streamsAttr, b.getUnitAttr());
}

template <typename Op, typename... Args>
Value Storage::declare(TensorType type, Args... args) {
  OpBuilder::InsertionGuard guard(b);
  while (b.getBlock() != &model.front())
    b.setInsertionPoint(b.getBlock()->getParentOp());
  return Op::create(b, plan::BufferType::get(type), args..., IntegerAttr());
}

Value Storage::weight(Value constant, plan::PackingAttr packing,
                      ArrayRef<Size> shape) {
  ElementsAttr value = constant.getDefiningOp<graph::ConstantOp>().getValue();
  Value &buffer = weights[{value, packing}];
  if (!buffer)
    buffer = declare<plan::WeightOp>(
        TensorType::get(shape, typeOf(constant).getElementType()), value,
        packing);
  return buffer;
}

Value Storage::bufferOf(Value root) {
  if (root.getDefiningOp<graph::ConstantOp>())
    return weight(root, nullptr, shapeOf(root));
  Value &buffer = buffers[root];
  if (!buffer)
    buffer = declare<plan::AllocOp>(typeOf(root), ValueRange());
  return buffer;
}

Strided Storage::prepare(Value result, bool keeping) {
  if (Value buffer = bufferOf(result); plan::isDynamic(buffer))
    plan::ReserveOp::create(b, buffer, keeping);
  return plan::layoutOf(result);
}

Access Storage::access(const Strided &tensor) {
  return {bufferOf(tensor.root), tensor.offset,
          b.getAttr<plan::LayoutAttr>(tensor.strides, plan::PanelsAttr())};
}

Value Storage::load(Value weight, const Size &offset, const Size &count) {
  auto type = TensorType::get({count}, plan::tensorIn(weight).getElementType());
  Value copy = declare<plan::AllocOp>(type, ValueRange());
  plan::CallOp::create(b, plan::loadRoutine, ValueRange{weight, copy},
                       Shape{offset, 0}, b.getTypeArrayAttr({type, type}),
                       Shape(), StringAttr());
  return copy;
}

Access Storage::read(Value tensor) {
  Access whole = access(plan::layoutOf(tensor));
  if (!streams || !whole.buffer.getDefiningOp<plan::WeightOp>())
    return whole;
  // Only the stretch that the view covers, where that is known before the run.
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

Access Storage::readPacked(Value tensor, const OperandLayout &wish,
                           bool canFetchPanels) {
  // An axis that is only broadcast stays so, and is stored once.
  Strided source = plan::layoutOf(tensor);
  SmallVector<int64_t> sizes, steps;
  for (int64_t axis : wish.order) {
    bool repeats = source.strides[axis] == 0 && axis != wish.order.back();
    sizes.push_back(repeats ? 1 : shapeOf(tensor)[axis].constantTerm());
    steps.push_back(source.strides[axis].constantTerm());
    canFetchPanels &= shapeOf(tensor)[axis] == sizes.back();
  }
  Shape stored{llvm::divideCeilSigned(sizes.back(), wish.panelWidth)};
  llvm::append_range(stored, ArrayRef(sizes).drop_back());
  stored.push_back(wish.panelWidth);

  Shape storedStrides = rowMajorStrides(stored), strides(sizes.size());
  for (auto [k, axis] : llvm::enumerate(wish.order))
    strides[axis] = stored[k + 1] == 1 ? 0 : storedStrides[k + 1];
  auto packing = b.getAttr<plan::PackingAttr>(
      source.offset.constantTerm(), b.getDenseI64ArrayAttr(sizes),
      b.getDenseI64ArrayAttr(steps), wish.panelWidth);
  Value buffer = weight(source.root, packing, stored);
  bool byPanels = streams && canFetchPanels &&
                  provedAtMost(minBytesByPanels, plan::footprint(buffer));
  auto panels =
      b.getAttr<plan::PanelsAttr>(wish.order.back(), wish.panelWidth,
                                  storedStrides[0].constantTerm(), byPanels);
  return {streams && !byPanels ? load(buffer, 0, product(stored)) : buffer, 0,
          b.getAttr<plan::LayoutAttr>(strides, panels)};
}

} // namespace onnxc
