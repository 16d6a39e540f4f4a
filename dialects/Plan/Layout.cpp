#include "dialects/Plan/Layout.h"

#include "dialects/Plan/State.h"

namespace onnxc::plan {

static Strided withIdleAxesZeroed(Strided layout, ArrayRef<Size> shape) {
  for (auto [stride, size] : llvm::zip(layout.strides, shape))
    if (size == 1)
      stride = 0;
  return layout;
}

Strided Strided::dense(Value tensor, ArrayRef<int64_t> order) {
  Shape strides(order.size());
  for (auto [axis, stride] :
       llvm::zip(order, rowMajorStrides(pick(shapeOf(tensor), order))))
    strides[axis] = stride;
  return withIdleAxesZeroed({tensor, 0, strides}, shapeOf(tensor));
}

Strided Strided::rowMajor(Value tensor) {
  return dense(tensor, axesBetween(0, typeOf(tensor).getRank()));
}

std::optional<Size> commonStride(ArrayRef<Size> shape, ArrayRef<Size> strides,
                                 ArrayRef<int64_t> axes) {
  std::optional<Size> innermost;
  Size span = 1;
  for (int64_t axis : llvm::reverse(axes)) {
    if (shape[axis] == 1)
      continue;
    if (!innermost)
      innermost = strides[axis];
    if (strides[axis] != *innermost * span)
      return std::nullopt;
    span *= shape[axis];
  }
  return innermost.value_or(0);
}

/// Cuts both shapes, from the back, into runs of equal size. Each run of the
/// old one needs a common stride, which the axes of the new run subdivide.
static std::optional<Shape>
reshapeStrides(ArrayRef<Size> from, ArrayRef<Size> strides, ArrayRef<Size> to) {
  Shape result(to.size(), 0);
  int64_t fromEnd = std::ssize(from), toEnd = std::ssize(to);
  while (toEnd > 0) {
    int64_t fromBegin = fromEnd;
    while (fromBegin > 0 &&
           commonStride(from, strides, axesBetween(fromBegin - 1, fromEnd)))
      --fromBegin;
    Size stride = commonStride(from, strides, axesBetween(fromBegin, fromEnd))
                      .value_or(0);
    Size wanted = product(from.slice(fromBegin, fromEnd - fromBegin)), span = 1;
    // The first run takes all that is left: the totals are required to agree.
    while (toEnd > 0 && (fromBegin == 0 || span != wanted)) {
      result[--toEnd] = stride * span;
      span *= to[toEnd];
    }
    if (fromBegin > 0 && toEnd == 0)
      return std::nullopt;
    fromEnd = fromBegin;
  }
  return result;
}

std::optional<Strided> Strided::through(Operation *view) const {
  ArrayRef<Size> from = shapeOf(view->getOperand(0));
  ArrayRef<Size> to = shapeOf(view->getResult(0));
  Strided result = *this;
  if (isa<graph::WidenOp>(view))
    return result;
  if (auto transpose = dyn_cast<graph::TransposeOp>(view)) {
    result.strides = pick(strides, transpose.getPermutation());
  } else if (auto slice = dyn_cast<graph::SliceOp>(view)) {
    for (auto [stride, start, step] :
         llvm::zip(result.strides, slice.getStarts(), slice.getSteps())) {
      result.offset += start * stride;
      stride *= step;
    }
  } else if (isa<graph::BroadcastOp>(view)) {
    // A size that turns out to be one has its stride turn out to be zero.
    for (auto [stride, size, target] : llvm::zip(result.strides, from, to))
      if (size != target)
        stride *= clamp(size - 1, 0, 1);
  } else if (std::optional<Shape> reshaped =
                 reshapeStrides(from, strides, to)) {
    result.strides = *reshaped;
  } else {
    return std::nullopt;
  }
  return withIdleAxesZeroed(result, to);
}

bool Strided::isContiguous(Value tensor) const {
  StateAttr state = stateHolding(root);
  return strides == rowMajor(tensor).strides &&
         typeOf(tensor).getElementType() ==
             (state ? state.getBuffer().getElementType()
                    : typeOf(root).getElementType());
}

bool Strided::isRowMajor(Value tensor) const {
  return offset == 0 && isContiguous(tensor) &&
         typeOf(root).getNumElements() == typeOf(tensor).getNumElements();
}

std::optional<Strided> findLayout(Value tensor) {
  SmallVector<Operation *> views;
  for (; belongsTo<graph::View>(tensor.getDefiningOp());
       tensor = views.back()->getOperand(0))
    views.push_back(tensor.getDefiningOp());

  PlaceOp place = findPlace(tensor);
  DenseI64ArrayAttr order =
      resultOrderOf(place ? place : tensor.getDefiningOp());
  std::optional<Strided> layout =
      order ? Strided::dense(tensor, order) : Strided::rowMajor(tensor);
  if (StateAttr state = stateHolding(tensor))
    layout = withIdleAxesZeroed(
        {tensor, 0, rowMajorStrides(state.getBuffer().getShape())},
        shapeOf(tensor));
  for (Operation *view : llvm::reverse(views))
    layout = layout ? layout->through(view) : std::nullopt;
  return layout;
}

Strided layoutOf(Value tensor) {
  std::optional<Strided> layout = findLayout(tensor);
  if (!layout)
    llvm::reportFatalInternalError("a reshape lacks the copy that it needs");
  return *layout;
}

bool isPackable(Value tensor) {
  std::optional<Strided> layout = findLayout(tensor);
  auto isFixed = [](auto axis) {
    auto [size, stride] = axis;
    return stride == 0 || (size.isStatic() && stride.isStatic());
  };
  return layout && layout->root.getDefiningOp<graph::ConstantOp>() &&
         layout->offset.isStatic() &&
         llvm::all_of(llvm::zip(shapeOf(tensor), layout->strides), isFixed);
}

Axes orderOf(ArrayRef<Size> strides) {
  Axes order = axesBetween(0, std::ssize(strides));
  Axes moving = llvm::filter_to_vector(
      order, [&](int64_t axis) { return strides[axis] != 0; });
  Axes sorted = moving;
  llvm::stable_sort(sorted, [&](int64_t a, int64_t b) {
    return std::abs(strides[a].typical()) > std::abs(strides[b].typical());
  });
  for (auto [place, axis] : llvm::zip(moving, sorted))
    order[place] = axis;
  return order;
}

Axes prevailingOrder(ArrayRef<Shape> candidates, int64_t rank) {
  Axes order = axesBetween(0, rank);
  int64_t most = 1;
  for (const Shape &strides : candidates)
    if (int64_t moving = rank - llvm::count(strides, 0);
        std::ssize(strides) == rank && moving > most) {
      most = moving;
      order = orderOf(strides);
    }
  return order;
}

Axes orderWithInnermost(int64_t rank, int64_t axis) {
  Axes order = axesBetween(0, rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

} // namespace onnxc::plan
