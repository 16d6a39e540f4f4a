// Where the bytes of constants live while a model is compiled.
//
// A small constant is a `dense` attribute, readable in the IR. A large one is a
// `dense_resource` named after a hash of its content: equal weights are stored
// once, and no pass ever copies them.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <memory>

namespace onnxc {

/// Bytes, and whatever keeps them alive.
struct OwnedBytes {
  ArrayRef<char> data;
  std::shared_ptr<const void> owner;

  static OwnedBytes adopt(std::string bytes);
};

/// Room for a tensor that the compiler computes; null if there is none. Beyond
/// a few hundred MiB in all it lies in temporary files, so that the system can
/// take the memory back.
std::shared_ptr<char[]> allocateTensor(size_t bytes);

/// Makes a constant of row-major, little-endian elements, a bool being a byte.
ElementsAttr storeConstant(ArrayRef<int64_t> shape, Type elementType,
                           OwnedBytes bytes);

/// The elements, in the form that `storeConstant` takes. There are none if the
/// IR was read from a dump that left the weights out.
OwnedBytes constantBytes(ElementsAttr constant);

} // namespace onnxc
