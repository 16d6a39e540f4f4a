// Tensors in files: ONNX's TensorProto, and numpy's .npy.

#pragma once

#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"
#include "llvm/ADT/StringMap.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace onnxc {

/// Dense, row-major and little-endian.
struct HostTensor {
  const ElementType *type = nullptr;
  SmallVector<int64_t> shape;
  OwnedBytes bytes;
};

/// The number of elements. Throws if a dimension is negative or it is absurd.
int64_t countElements(ArrayRef<int64_t> shape);

/// The files of external data in a model's folder, each mapped once.
class ExternalData {
public:
  explicit ExternalData(StringRef modelPath);

  OwnedBytes read(const ::onnx::TensorProto &tensor, uint64_t bytes);

  /// The files that were read.
  ArrayRef<std::string> paths() const { return opened; }

private:
  std::string folder;
  llvm::StringMap<OwnedBytes> files;
  std::vector<std::string> opened;
};

/// Takes the elements out of the proto rather than copying them.
HostTensor takeTensor(::onnx::TensorProto &proto, ExternalData &external);

/// These go by the extension: `.npy`, or else a TensorProto.
HostTensor readTensorFile(StringRef path);
std::string encodeTensorFile(StringRef path, StringRef name,
                             const HostTensor &tensor);

HostTensor decodeNpy(OwnedBytes file);
std::string encodeNpy(const HostTensor &tensor);

} // namespace onnxc
