#include "lib/Import/Tensor.h"

#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "lib/Support/Size.h"
#include "llvm/Support/Path.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

using ::onnx::TensorProto;

int64_t countElements(ArrayRef<int64_t> shape) {
  Shape sizes(shape);
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }) ||
      isAbsurd(sizes))
    invalid("its shape {0} is negative or too large", toString(sizes));
  return product(sizes).constantTerm();
}

ExternalData::ExternalData(StringRef modelPath)
    : folder(llvm::sys::path::parent_path(modelPath)) {}

OwnedBytes ExternalData::read(const TensorProto &tensor, uint64_t bytes) {
  StringRef location;
  uint64_t offset = 0, length = bytes;
  for (const auto &entry : tensor.external_data()) {
    StringRef value = entry.value();
    if (entry.key() == "location")
      location = value;
    else if ((entry.key() == "offset" && value.getAsInteger(10, offset)) ||
             (entry.key() == "length" && value.getAsInteger(10, length)))
      invalid("the {0} of its external data is '{1}'", entry.key(), value);
  }
  if (length != bytes)
    invalid("its external data has {0} bytes, and its shape needs {1}", length,
            bytes);

  // Links are followed: a download cache is made of them.
  namespace path = llvm::sys::path;
  if (location.empty() || path::is_absolute(location) ||
      std::find(path::begin(location), path::end(location), "..") !=
          path::end(location))
    invalid("its external data '{0}' is not inside the model's folder",
            location);
  SmallString<128> full(folder);
  path::append(full, location);
  if (!files.contains(full)) {
    files.try_emplace(full, readFile(full));
    opened.emplace_back(full);
  }

  const OwnedBytes &file = files[full];
  if (offset > file.data.size() || length > file.data.size() - offset)
    invalid("'{0}' is cut off: it has {1} bytes, and {2} are needed from "
            "offset {3}",
            full, file.data.size(), length, offset);
  return {file.data.slice(offset, length), file.owner};
}

/// The repeated fields hold narrow elements in wider numbers.
template <typename Field>
static OwnedBytes narrowEach(const Field &values, unsigned width) {
  std::string bytes(values.size() * static_cast<size_t>(width), 0);
  for (int i = 0; i < values.size(); ++i)
    std::memcpy(&bytes[i * static_cast<size_t>(width)], &values[i], width);
  return OwnedBytes::adopt(std::move(bytes));
}

static OwnedBytes takeInlineData(TensorProto &proto, unsigned width) {
  if (proto.has_raw_data())
    return OwnedBytes::adopt(std::move(*proto.mutable_raw_data()));
  switch (proto.data_type()) {
  case TensorProto::FLOAT:
    return narrowEach(proto.float_data(), width);
  case TensorProto::DOUBLE:
    return narrowEach(proto.double_data(), width);
  case TensorProto::INT64:
    return narrowEach(proto.int64_data(), width);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return narrowEach(proto.uint64_data(), width);
  default:
    return narrowEach(proto.int32_data(), width);
  }
}

HostTensor takeTensor(TensorProto &proto, ExternalData &external) {
  const ElementType *type = ElementType::find(proto.data_type());
  if (!type)
    invalid("it has the unknown element type {0}", proto.data_type());
  if (!type->isSupported())
    unsupported("a tensor of type {0}", type->name);
  HostTensor tensor{type, llvm::to_vector(proto.dims()), {}};
  uint64_t bytes = countElements(tensor.shape) * type->bytes();
  tensor.bytes = proto.data_location() == TensorProto::EXTERNAL
                     ? external.read(proto, bytes)
                     : takeInlineData(proto, type->bytes());
  if (tensor.bytes.data.size() != bytes)
    invalid("it has {0} bytes of data, and its shape needs {1}",
            tensor.bytes.data.size(), bytes);
  return tensor;
}

static bool isNpy(StringRef path) { return path.ends_with_insensitive(".npy"); }

HostTensor readTensorFile(StringRef path) {
  OwnedBytes file = readFile(path);
  try {
    if (isNpy(path))
      return decodeNpy(file);
    TensorProto proto;
    if (!proto.ParseFromString(asText(file)))
      invalid("it is not an ONNX TensorProto, or it is cut off");
    ExternalData external(path);
    return takeTensor(proto, external);
  } catch (const Error &error) {
    throw Error(error.status,
                formatv("cannot read '{0}': {1}", path, error.what()));
  }
}

std::string encodeTensorFile(StringRef path, StringRef name,
                             const HostTensor &tensor) {
  if (isNpy(path))
    return encodeNpy(tensor);
  TensorProto proto;
  proto.set_name(name.str());
  proto.set_data_type(tensor.type->code);
  proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  proto.set_raw_data(asText(tensor.bytes).str());
  return proto.SerializeAsString();
}

} // namespace onnxc
