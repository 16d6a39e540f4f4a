#include "lib/Cache/Digest.h"

#include "lib/Support/Throw.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <ctime>
#include <fstream>
#include <sys/stat.h>

namespace onnxc::cache {

std::string digestOf(ArrayRef<StringRef> parts) {
  llvm::BLAKE3 hash;
  for (StringRef part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

static llvm::sys::fs::file_status statusOfRegularFile(StringRef path) {
  llvm::sys::fs::file_status status;
  if (std::error_code error = llvm::sys::fs::status(path, status))
    invalid("cannot read '{0}': {1}", path, error.message());
  if (!llvm::sys::fs::is_regular_file(status))
    invalid("'{0}' is not a regular file", path);
  return status;
}

std::string digestOfFile(StringRef path) {
  statusOfRegularFile(path);
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    invalid("cannot read '{0}': {1}", path, file.getError().message());
  return digestOf((*file)->getBuffer());
}

/// A name for a file's present state, which any write to it changes: a program
/// can set back the time of modification, but not that of the last change of
/// status. There is none while a second write could still get the same time.
static std::optional<std::string> stampOf(StringRef path) {
  constexpr std::time_t coarsestTick = 2;
  llvm::sys::fs::file_status status = statusOfRegularFile(path);
  struct stat raw{};
  if (::stat(path.str().c_str(), &raw) != 0 ||
      std::time(nullptr) < raw.st_ctime + coarsestTick)
    return std::nullopt;
  return formatv("{0}-{1}-{2}-{3}-{4}", status.getUniqueID().getDevice(),
                 status.getUniqueID().getFile(), status.getSize(),
                 status.getLastModificationTime().time_since_epoch().count(),
                 raw.st_ctime);
}

std::string digestOfFile(StringRef path, StringRef notes) {
  std::optional<std::string> stamp = stampOf(path);
  if (!stamp)
    return digestOfFile(path);

  // The note's second word vouches for its first, so it needs no lock.
  std::string note = (notes + "/" + *stamp).str(), digest, check;
  if (std::ifstream(note) >> digest >> check &&
      check == digestOf({*stamp, digest}))
    return digest;
  digest = digestOfFile(path);
  if (stampOf(path) == stamp)
    std::ofstream(note) << digest << ' ' << digestOf({*stamp, digest}) << '\n';
  return digest;
}

} // namespace onnxc::cache
