#include "lib/Import/File.h"

#include "lib/Support/Error.h"
#include "lib/Support/Limits.h"
#include "llvm/Support/MemoryBuffer.h"

namespace onnxc {

OwnedBytes readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    invalid("cannot read '{0}': {1}", path, file.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*file);
  if (buffer->getBuffer().starts_with("version https://git-lfs"))
    invalid("cannot read '{0}': it is a Git LFS pointer; run `git lfs pull`",
            path);
  return {{buffer->getBufferStart(), buffer->getBufferSize()}, buffer};
}

std::optional<StringRef> recognize(StringRef file) {
  static constexpr struct {
    size_t offset;
    StringLiteral mark, kind;
  } kinds[] = {
      {0, "<!doctype", "an HTML page"},
      {0, "<html", "an HTML page"},
      {0, "<?xml", "an XML document"},
      {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or .npz"},
      {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint"},
      {0, "\x80\x03", "a Python pickle"},
      {0, "\x80\x04", "a Python pickle"},
      {0, "\x80\x05", "a Python pickle"},
      {0, "\x1F\x8B", "compressed with gzip"},
      {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
      {0, "\x93NUMPY", "a .npy file"},
      {0, "GGUF", "a GGUF file"},
      {0, "\177ELF", "compiled code"},
      {0, "\xFF\xFE", "text in UTF-16; save it as UTF-8"},
      {0, "\xFE\xFF", "text in UTF-16; save it as UTF-8"},
      {4, "ORTM", "in ONNX Runtime's own format"},
      {4, "TFL3", "a TensorFlow Lite model"},
      {5, StringLiteral::withInnerNUL("\0\0\0{\""), "a safetensors file"},
      {257, "ustar", "a tar archive"},
  };
  StringRef start = withoutByteOrderMark(file).ltrim();
  for (auto [offset, mark, kind] : kinds)
    if ((mark.starts_with("<") ? start : file.substr(offset))
            .starts_with_insensitive(mark))
      return kind;
  return std::nullopt;
}

bool nestsTooDeeply(StringRef text) {
  int64_t depth = 0;
  for (size_t at = 0; at < text.size() && depth <= maxSyntaxNesting; ++at) {
    if (text[at] == '"')
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    else if (text[at] == '#') // A comment, in ONNX's syntax.
      at = std::min(text.find('\n', at), text.size());
    else if (llvm::is_contained({'(', '[', '{'}, text[at]))
      ++depth;
    else if (llvm::is_contained({')', ']', '}'}, text[at]))
      --depth;
  }
  return depth > maxSyntaxNesting;
}

} // namespace onnxc
