// The element types of ONNX, under each name that they go by.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/Types.h"

namespace onnxc {

struct ElementType {
  int32_t code;        ///< In TensorProto.DataType, and in the C ABI.
  StringLiteral name;  ///< In ONNX's schemas, and in messages.
  StringLiteral cName; ///< Of an element in a buffer; empty if not supported.
  StringLiteral numpy; ///< The kind and size in a .npy header, if it has one.
  unsigned bits;       ///< Of its value. In memory it takes whole bytes.
  Type (*get)(MLIRContext *context);

  bool isSupported() const { return !cName.empty(); }
  unsigned bytes() const { return (bits + 7) / 8; }

  static ArrayRef<ElementType> all();
  /// These return null if there is no such type.
  static const ElementType *find(int64_t code);
  static const ElementType *find(Type type);
};

/// In a tensor a string is a number, and equal strings have equal numbers. So
/// most ops on strings are ops on integers. Their type is `si64`, which nothing
/// else has.
Type stringType(MLIRContext *context);
bool isString(Type type);
/// The number of a constant string: its FNV-1a hash, shifted so that the empty
/// one is zero. lib/Runtime/Strings.c numbers all others, and avoids these.
uint64_t stringNumber(StringRef text);

/// Floats of under 32 bits are stored, moved and cast, but never computed in.
bool isNarrowFloat(Type type);

/// The bytes that one element takes in memory.
unsigned byteWidth(Type type);

} // namespace onnxc
