#include "lib/Import/Tensor.h"

#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "lib/Support/Size.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

using ::onnx::TensorProto;

int64_t countElements(ArrayRef<int64_t> shape) {
  checkRank(shape.size());
  Shape sizes(shape);
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }) ||
      isAbsurd(sizes))
    invalid("its shape {0} is negative or too large", toString(sizes));
  return product(sizes).constantTerm();
}

/// With every link followed; empty if there is no such file.
static std::string resolved(StringRef file) {
  SmallString<128> real;
  std::ignore = llvm::sys::fs::real_path(file.empty() ? "." : file, real);
  return std::string(real);
}

static bool liesIn(StringRef file, StringRef folder) {
  return !folder.empty() && file.starts_with((folder.rtrim('/') + "/").str());
}

bool ExternalData::isModelItself(StringRef location) const {
  return !model.empty() && location == llvm::sys::path::filename(model);
}

/// A download cache links a model and its data into one folder of blobs, so the
/// folder that the model really lies in counts as its own too.
const OwnedBytes &ExternalData::open(StringRef location) {
  if (auto known = files.find(location); known != files.end())
    return known->second;
  if (isModelItself(location))
    return files.try_emplace(location, readFile(model)).first->second;
  namespace path = llvm::sys::path;
  if (location.empty() || path::is_absolute(location) ||
      std::find(path::begin(location), path::end(location), "..") !=
          path::end(location))
    invalid("its external data '{0}' is not inside the model's folder",
            location);
  SmallString<128> full = path::parent_path(model);
  path::append(full, location);
  if (std::string real = resolved(full); !real.empty()) {
    if (!liesIn(real, resolved(path::parent_path(model))) &&
        !liesIn(real, path::parent_path(resolved(model))))
      invalid("its external data '{0}' is a link to '{1}', which is not inside "
              "the model's folder",
              location, real);
    if (!llvm::sys::fs::is_regular_file(real))
      invalid("its external data '{0}' is not a regular file", location);
  }
  opened.emplace_back(full);
  return files.try_emplace(location, readFile(full)).first->second;
}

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
  if (length != bytes && !isModelItself(location))
    invalid("its external data has {0} bytes, and its shape needs {1}", length,
            bytes);

  const OwnedBytes &file = open(location);
  if (offset > file.data.size() || length > file.data.size() - offset)
    invalid(
        "'{0}' is {1}: it has {2} bytes, and {3} are needed from offset {4}",
        location, recognize(asText(file)).value_or("cut off"), file.data.size(),
        length, offset);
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

/// Files have several of the narrowest elements in a byte, the first lowest.
static OwnedBytes unpack(ArrayRef<char> packed, int64_t count, unsigned bits) {
  std::shared_ptr<char[]> buffer = allocateTensor(count);
  if (!buffer)
    invalid("there is no memory for its {0} elements", count);
  MutableArrayRef<char> bytes(buffer.get(), count);
  for (auto [index, byte] : llvm::enumerate(bytes))
    byte = static_cast<char>(packed[index * bits / 8] >> index * bits % 8 &
                             llvm::maxUIntN(bits));
  return {bytes, buffer};
}

HostValue takeTensor(TensorProto &proto, ExternalData &external) {
  const ElementType *type = ElementType::find(proto.data_type());
  if (!type)
    invalid("it has the unknown element type {0}", proto.data_type());
  if (!type->isSupported())
    unsupported("a tensor of type {0}", type->name);
  HostValue tensor{type, llvm::to_vector(proto.dims()), {}};
  int64_t count = countElements(tensor.shape);
  if (type->code == ONNXC_STRING) {
    if (proto.string_data_size() != count)
      invalid("it has {0} strings, and its shape needs {1}",
              proto.string_data_size(), count);
    tensor.texts.assign(proto.string_data().begin(), proto.string_data().end());
    return tensor;
  }
  uint64_t bytes = llvm::divideCeil(count * type->bits, 8);
  tensor.bytes = proto.data_location() == TensorProto::EXTERNAL
                     ? external.read(proto, bytes)
                     : takeInlineData(proto, type->bytes());
  if (tensor.bytes.data.size() != bytes)
    invalid("it has {0} bytes of data, and its shape needs {1}",
            tensor.bytes.data.size(), bytes);
  if (type->bits < 8)
    tensor.bytes = unpack(tensor.bytes.data, count, type->bits);
  return tensor;
}

HostValue takeTensor(::onnx::SparseTensorProto &proto, ExternalData &external) {
  HostValue values = takeTensor(*proto.mutable_values(), external);
  HostValue indices = takeTensor(*proto.mutable_indices(), external);
  HostValue tensor{values.type, llvm::to_vector(proto.dims())};
  int64_t total = countElements(tensor.shape),
          count = countElements(values.shape);
  // Each value has one flat index, or one for each axis.
  SmallVector<int64_t> extents =
      indices.shape.size() == 1 ? SmallVector<int64_t>{total} : tensor.shape;
  if (indices.type->code != ONNXC_INT64 ||
      countElements(indices.shape) != count * std::ssize(extents))
    invalid("its indices do not fit its {0} values", count);
  size_t width = values.type->bytes();
  bool hasText = values.type->code == ONNXC_STRING;
  if (total * (hasText ? sizeof(std::string) : width) > INT32_MAX)
    unsupported("a sparse tensor that would take over 2 GiB when dense");

  tensor.texts.resize(hasText ? total : 0);
  std::string bytes(hasText ? 0 : total * width, 0);
  const char *next = indices.bytes.data.data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (int64_t extent : extents) {
      auto index = llvm::support::endian::readNext<int64_t>(
          next, llvm::endianness::little);
      if (index < 0 || index >= extent)
        invalid("its index {0} is out of range for a dimension of {1}", index,
                extent);
      position = position * extent + index;
    }
    if (hasText)
      tensor.texts[position] = values.texts[i];
    else
      std::memcpy(&bytes[position * width], &values.bytes.data[i * width],
                  width);
  }
  tensor.bytes = OwnedBytes::adopt(std::move(bytes));
  return tensor;
}

} // namespace onnxc
