#include "dialects/Graph/Ops.h"

#include "lib/Support/ElementType.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/Graph/Dialect.cpp.inc"
#include "dialects/Graph/Enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Graph/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Graph/Attrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Graph/Ops.cpp.inc"

namespace onnxc::graph {

void GraphDialect::initialize() {
  addTypes<TensorType, ContainerType>();
  addAttributes<SizeAttr, SizesAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Graph/Ops.cpp.inc"
      >();
}

Size TensorType::getNumBytes() const {
  return getNumElements() * byteWidth(getElementType());
}

void CallOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getPurity() == Purity::Call)
    effects.emplace_back(MemoryEffects::Write::get());
}

Type elementTypeOf(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? tensor.getElementType() : type;
}

Type withElementType(Type type, Type elementType) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? TensorType::get(tensor.getShape(), elementType) : elementType;
}

Type boolLike(Type type) {
  return withElementType(type, IntegerType::get(type.getContext(), 1));
}

} // namespace onnxc::graph

bool onnxc::loopsInside(graph::MapOp map) {
  return llvm::any_of(
      map.getBody().front(),
      llvm::IsaPred<graph::FoldOp, graph::IterateOp, graph::FixpointOp>);
}

mlir::Type onnxc::innermostElement(Type type) {
  while (auto container = dyn_cast<graph::ContainerType>(type))
    type = container.getItem();
  auto item = dyn_cast<ShapedType>(type);
  return item ? item.getElementType() : graph::elementTypeOf(type);
}

std::string onnxc::describeType(Type type) {
  if (auto tensor = dyn_cast<TensorType>(type))
    return describeType(tensor.getElementType()) + toString(tensor.getShape());
  if (auto container = dyn_cast<graph::ContainerType>(type)) {
    constexpr const char *kinds[] = {"", "seq", "optional", "map"};
    Type key = container.getKey();
    return formatv(
        "{0}({1}{2})", kinds[llvm::to_underlying(container.getKind())],
        key ? describeType(key) + ", " : "", describeType(container.getItem()));
  }
  auto item = dyn_cast<ShapedType>(type);
  if (!item)
    return ElementType::find(type)->name.str();
  std::string element = describeType(item.getElementType());
  if (!item.hasRank())
    return element;
  auto sizes = llvm::map_to_vector(item.getShape(), [](int64_t size) {
    return size < 0 ? "?" : std::to_string(size);
  });
  return element + "[" + llvm::join(sizes, ", ") + "]";
}

llvm::SmallVector<mlir::Operation *> onnxc::tensorOpsIn(Operation *model) {
  SmallVector<Operation *> ops;
  model->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == model)
      return WalkResult::advance();
    ops.push_back(op);
    return op->hasTrait<OpTrait::IsIsolatedFromAbove>() ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
  return ops;
}

mlir::Type onnxc::precisionOf(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto precision = op->getAttrOfType<TypeAttr>(graph::precisionAttr))
      return precision.getValue().isF32() ? nullptr : precision.getValue();
  return nullptr;
}

std::optional<int64_t> onnxc::nextValueOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto model = dyn_cast_or_null<mlir::FunctionOpInterface>(
      argument ? argument.getOwner()->getParentOp() : nullptr);
  auto position = model ? model.getArgAttrOfType<IntegerAttr>(
                              argument.getArgNumber(), graph::stateAttr)
                        : nullptr;
  return position ? std::optional(position.getInt()) : std::nullopt;
}
