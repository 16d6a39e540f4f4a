// numpy's format: a magic string, a version, a Python dict, and the elements.

#include "lib/Import/File.h"
#include "lib/Import/Tensor.h"
#include "lib/Support/Error.h"
#include "llvm/Support/Endian.h"

namespace onnxc {

static constexpr StringLiteral npyMagic = "\x93NUMPY";

/// The text that follows `'key':`.
static StringRef afterKey(StringRef dict, StringRef key) {
  StringRef rest = dict.split(("'" + key + "':").str()).second.ltrim();
  if (rest.empty())
    invalid("its header has no '{0}'", key);
  return rest;
}

/// Copies the elements into row-major order and little-endian bytes.
static OwnedBytes rearrange(const HostValue &tensor, bool columnMajor,
                            bool bigEndian) {
  std::string bytes = asText(tensor.bytes).str();
  size_t width = tensor.type->bytes();
  for (size_t position = 0; position < bytes.size() / width; ++position) {
    size_t source = columnMajor ? 0 : position;
    if (size_t rest = position; columnMajor)
      for (int64_t size : llvm::reverse(tensor.shape)) {
        source = source * size + rest % size;
        rest /= size;
      }
    char *element = &bytes[position * width];
    std::memcpy(element, &tensor.bytes.data[source * width], width);
    if (bigEndian)
      std::reverse(element, element + width);
  }
  return OwnedBytes::adopt(std::move(bytes));
}

HostValue decodeNpy(OwnedBytes file) {
  StringRef text = asText(file);
  if (!text.consume_front(npyMagic) || text.size() < 6)
    invalid("it is {0}", text.size() < file.data.size()
                             ? "cut off"
                             : recognize(text).value_or("not a .npy file"));
  if (text[0] < 1 || text[0] > 3)
    unsupported("it has version {0} of the format, and onnxc knows 1 to 3",
                static_cast<unsigned>(text.bytes_begin()[0]));
  bool isFirstVersion = text[0] == 1;
  size_t length = isFirstVersion
                      ? llvm::support::endian::read16le(text.data() + 2)
                      : llvm::support::endian::read32le(text.data() + 2);
  text = text.drop_front(isFirstVersion ? 4 : 6);
  if (length > text.size())
    invalid("its header is cut off");
  StringRef dict = text.take_front(length);

  HostValue tensor;
  StringRef descr = afterKey(dict, "descr").drop_front().split('\'').first;
  for (const ElementType &type : ElementType::all())
    if (type.isSupported() && !type.numpy.empty() &&
        descr.substr(1) == type.numpy)
      tensor.type = &type;
  if (!tensor.type)
    unsupported("the dtype '{0}' is not supported", descr);

  SmallVector<StringRef> sizes;
  afterKey(dict, "shape")
      .drop_front()
      .split(')')
      .first.rtrim()
      .split(sizes, ',', -1, /*KeepEmpty=*/false);
  for (StringRef size : sizes) // Python 2 wrote `3L`.
    if (size.trim().rtrim('L').getAsInteger(10, tensor.shape.emplace_back()))
      invalid("its shape has the dimension '{0}'", size.trim());

  size_t bytes = countElements(tensor.shape) * tensor.type->bytes();
  if (text.size() - length != bytes)
    invalid("it has {0} bytes of data, and its shape needs {1}",
            text.size() - length, bytes);
  tensor.bytes = {file.data.take_back(bytes), std::move(file.owner)};
  bool columnMajor = afterKey(dict, "fortran_order").starts_with("True");
  if (columnMajor || descr.starts_with(">"))
    tensor.bytes = rearrange(tensor, columnMajor, descr.starts_with(">"));
  return tensor;
}

std::string encodeNpy(const HostValue &tensor) {
  if (tensor.kind != ONNXC_TENSOR || tensor.type->numpy.empty())
    unsupported("a .npy file cannot hold such a value");
  std::string shape;
  for (int64_t size : tensor.shape)
    shape += std::to_string(size) + ",";
  std::string dict =
      formatv("{{'descr': '<{0}', 'fortran_order': False, 'shape': ({1})}",
              tensor.type->numpy, shape);
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  size_t before = npyMagic.size() + 4;
  dict.resize(llvm::alignTo(before + dict.size() + 1, 64) - before, ' ');
  dict.back() = '\n';
  char version[4] = {1, 0};
  llvm::support::endian::write16le(&version[2], dict.size());
  return (npyMagic + StringRef(version, 4) + dict + asText(tensor.bytes)).str();
}

} // namespace onnxc
