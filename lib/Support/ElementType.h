// The element types of ONNX, under each name that they go by.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/Types.h"

namespace onnxc {

struct ElementType {
  int32_t code;        ///< In TensorProto.DataType, and in the C ABI.
  StringLiteral name;  ///< In ONNX's schemas, and in messages.
  StringLiteral cName; ///< Empty if kernels cannot compute with this type.
  StringLiteral numpy; ///< The kind and size in a .npy header.
  unsigned bits;       ///< In memory; 0 for strings.
  Type (*get)(MLIRContext *context); ///< Null for strings.

  bool isSupported() const { return !cName.empty(); }
  unsigned bytes() const { return (bits + 7) / 8; }

  static ArrayRef<ElementType> all();
  /// These return null if there is no such type.
  static const ElementType *find(int64_t code);
  static const ElementType *find(Type type);
};

/// The bytes that one element takes in memory.
unsigned byteWidth(Type type);

} // namespace onnxc
