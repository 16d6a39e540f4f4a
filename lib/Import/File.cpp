#include "lib/Import/File.h"

#include "lib/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace onnxc {

OwnedBytes readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    invalid("cannot read '{0}': {1}", path, file.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*file);
  return {{buffer->getBufferStart(), buffer->getBufferSize()}, buffer};
}

} // namespace onnxc
