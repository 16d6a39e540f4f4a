#include "passes/Optimize/ConstantConcat.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "lib/Support/Weights.h"

namespace onnxc::optimize {

namespace {
/// An input, as elements of a stored constant.
struct StoredView {
  OwnedBytes stored;
  int64_t offset;
  Axes shape, strides;
};

/// Strides are in bytes.
struct CopiedAxis {
  int64_t size, fromStride, toStride;
};
} // namespace

static std::optional<StoredView> findStoredView(Value tensor) {
  std::optional<plan::Strided> layout = plan::findLayout(tensor);
  auto constant =
      layout ? layout->root.getDefiningOp<graph::ConstantOp>() : nullptr;
  Type element = typeOf(tensor).getElementType();
  if (!constant || constant.getType().getElementType() != element)
    return std::nullopt;
  std::optional<Axes> shape = asStatic(shapeOf(tensor)),
                      strides = asStatic(layout->strides);
  if (!shape || !strides || !layout->offset.isStatic())
    return std::nullopt;
  StoredView view{constantBytes(constant.getValue()),
                  layout->offset.constantTerm(), *shape, *strides};

  // A slice may lie outside, behind a check that will fail.
  auto lowest = static_cast<double>(view.offset), highest = lowest;
  for (auto [size, stride] : llvm::zip(view.shape, view.strides))
    (stride < 0 ? lowest : highest) +=
        static_cast<double>(size - 1) * static_cast<double>(stride);
  size_t count = view.stored.data.size() / byteWidth(element);
  if (lowest < 0 || highest >= static_cast<double>(count))
    return std::nullopt;
  return view;
}

bool joinsConstants(graph::ConcatOp concat) {
  return llvm::all_of(concat.getInputs(), [](Value input) {
    return findStoredView(input).has_value();
  });
}

template <int64_t elementBytes>
static void copyStrided(ArrayRef<CopiedAxis> axes, const char *from, char *to) {
  auto [size, fromStride, toStride] = axes.front();
  if (axes.size() > 1)
    for (int64_t i = 0; i < size; ++i)
      copyStrided<elementBytes>(axes.drop_front(), from + i * fromStride,
                                to + i * toStride);
  else if (fromStride == elementBytes)
    std::memcpy(to, from, size * elementBytes);
  else
    for (int64_t i = 0; i < size; ++i)
      std::memcpy(to + i * elementBytes, from + i * fromStride, elementBytes);
}

ElementsAttr joinConstants(graph::ConcatOp concat) {
  constexpr std::array copiers{copyStrided<1>, copyStrided<2>, copyStrided<4>,
                               copyStrided<8>};
  TensorType type = concat.getType();
  int64_t width = byteWidth(type.getElementType());
  size_t bytes = type.getNumBytes().constantTerm();
  std::shared_ptr<char[]> result = allocateTensor(bytes);
  if (!result)
    invalid("there is no memory for a {0}", describeType(type));

  Shape strides = rowMajorStrides(type.getShape());
  char *to = result.get();
  for (Value input : concat.getInputs()) {
    std::optional<StoredView> view = findStoredView(input);
    assert(view && "the caller has asked joinsConstants");
    SmallVector<CopiedAxis> axes;
    for (auto [size, fromStride, toStride] :
         llvm::zip(view->shape, view->strides, strides))
      axes.push_back(
          {size, fromStride * width, toStride.constantTerm() * width});
    copiers[llvm::Log2_64(width)](
        axes, view->stored.data.data() + view->offset * width, to);
    to += axes[concat.getAxis()].size * axes[concat.getAxis()].toStride;
  }
  return storeConstant(asStatic(type.getShape()).value_or(Axes()),
                       type.getElementType(), {{result.get(), bytes}, result});
}

} // namespace onnxc::optimize
