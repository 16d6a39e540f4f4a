#include "lib/Artifact/FileClaims.h"

#include "lib/Artifact/Output.h"
#include "lib/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

#include <filesystem>

namespace onnxc {

/// Where a path leads once its missing folders have been made.
static std::string resolvePath(StringRef path) {
  std::error_code error;
  std::filesystem::path resolved;
  for (const auto &part : std::filesystem::absolute(path.str(), error))
    resolved = std::filesystem::weakly_canonical(resolved / part, error);
  return error ? path.str() : resolved.string();
}

FileClaims::Claim::Claim(StringRef path, StringRef writer)
    : path(path), resolved(resolvePath(path)), writer(writer) {}

bool FileClaims::Claim::isSameFile(const Claim &other) const {
  return resolved == other.resolved ||
         llvm::sys::fs::equivalent(resolved, other.resolved);
}

void FileClaims::checkNotRead(const Claim &written, const Claim &source) {
  if (written.isSameFile(source))
    wrongUsage("writing '{0}' for {1} would replace a file that was read{2}",
               written.path, written.writer,
               source.path == written.path ? "" : ", '" + source.path + "'");
}

void FileClaims::read(ArrayRef<std::string> paths) {
  for (const std::string &path : paths) {
    if (!llvm::sys::fs::is_regular_file(path))
      continue;
    const Claim &source = reads.emplace_back(path, "");
    for (const Claim &written : writes)
      checkNotRead(written, source);
  }
}

void FileClaims::write(StringRef path, StringRef writer) {
  Claim claim(path, writer);
  for (const Claim &source : reads)
    checkNotRead(claim, source);
  for (const Claim &other : writes)
    if (other.writer != writer && claim.isSameFile(other) &&
        !(isStream(path) && isStream(other.path)))
      wrongUsage("{0} and {1} would both write '{2}'", other.writer, writer,
                 path);
  writes.push_back(std::move(claim));
}

void FileClaims::writeUnnamed(StringRef path, StringRef writer,
                              StringRef mark) {
  constexpr uint64_t markedBytes = 64 << 10;
  write(path, writer);
  const std::string &file = writes.back().resolved;
  uint64_t size = 0;
  if (!llvm::sys::fs::is_regular_file(file) ||
      llvm::sys::fs::file_size(file, size) || size == 0)
    return;
  auto start = llvm::MemoryBuffer::getFileSlice(
      file, std::min(size, markedBytes), /*Offset=*/0, /*IsVolatile=*/true);
  if (!start || !llvm::Regex(mark).match((*start)->getBuffer()))
    wrongUsage("writing '{0}' for {1} would replace a file that onnxc did not "
               "write; move that away, or write elsewhere",
               path, writer);
}

} // namespace onnxc
