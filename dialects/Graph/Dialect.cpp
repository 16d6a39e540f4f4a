#include "dialects/Graph/Ops.h"

#include "lib/Support/ElementType.h"
#include "mlir/IR/DialectImplementation.h"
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
  addTypes<TensorType>();
  addAttributes<SizeAttr, SizesAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Graph/Ops.cpp.inc"
      >();
}

Size TensorType::getNumBytes() const {
  return getNumElements() * byteWidth(getElementType());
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
