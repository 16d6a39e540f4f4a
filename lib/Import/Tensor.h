// Tensors in files: ONNX's TensorProto, and numpy's .npy.

#pragma once

#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"
#include "onnxc/runtime.h"
#include "llvm/ADT/StringMap.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
} // namespace onnx

namespace onnxc {

/// A tensor, dense, row-major and little-endian, or a container of others.
struct HostValue {
  const ElementType *type = nullptr;
  SmallVector<int64_t> shape = {};
  /// Each element has whole bytes. Strings are in `texts` instead.
  OwnedBytes bytes = {};
  std::vector<std::string> texts = {};

  int32_t kind = ONNXC_TENSOR;
  std::vector<HostValue> items = {};

  /// The file that it was read from, and those of its external data.
  std::vector<std::string> files = {};
};

/// The number of elements. Throws for a shape that no tensor may have.
int64_t countElements(ArrayRef<int64_t> shape);

/// The files of external data in a model's folder, each mapped once.
class ExternalData {
public:
  explicit ExternalData(StringRef modelPath) : model(modelPath) {}

  OwnedBytes read(const ::onnx::TensorProto &tensor, uint64_t bytes);

  /// The files that were read.
  ArrayRef<std::string> paths() const { return opened; }

private:
  bool isModelItself(StringRef location) const;
  const OwnedBytes &open(StringRef location);

  std::string model;
  llvm::StringMap<OwnedBytes> files;
  std::vector<std::string> opened;
};

/// Takes the elements out of the proto rather than copying them.
HostValue takeTensor(::onnx::TensorProto &proto, ExternalData &external);

/// Makes a sparse tensor dense.
HostValue takeTensor(::onnx::SparseTensorProto &proto, ExternalData &external);

/// These go by the extension: `.npy`, or else the proto for the kind of value.
HostValue readValueFile(StringRef path, int32_t kind);
std::string encodeValueFile(StringRef path, StringRef name,
                            const HostValue &value);
/// A regular expression for the start of those files, and of no other tool's.
constexpr StringLiteral valueFileMark =
    "^..written by onnxc|^.NUMPY.*'shape': \\([0-9,]*\\)} *\n";

HostValue decodeNpy(OwnedBytes file);
std::string encodeNpy(const HostValue &tensor);

} // namespace onnxc
