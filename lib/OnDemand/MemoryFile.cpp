#include "lib/OnDemand/MemoryFile.h"

#include "lib/Support/Throw.h"
#include "llvm/Support/Errno.h"

#include <sys/mman.h>
#include <unistd.h>

namespace onnxc::cache {

MemoryFile::MemoryFile(StringRef content)
    : descriptor(memfd_create("onnxc", MFD_CLOEXEC)) {
  if (descriptor < 0)
    invalid("cannot create a file in memory: {0}", llvm::sys::StrError());
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/false,
                          /*unbuffered=*/true);
  if (std::error_code error = (os << content, os.error())) {
    os.clear_error();
    close(descriptor);
    invalid("cannot fill a file in memory: {0}", error.message());
  }
}

MemoryFile::~MemoryFile() { close(descriptor); }

std::string MemoryFile::path() const {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

} // namespace onnxc::cache
