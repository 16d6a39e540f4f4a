// An advisory lock on a file, between processes and between threads. The system
// releases it when its holder is killed.

#pragma once

#include "lib/Support/LLVM.h"

#include <optional>
#include <utility>

namespace onnxc::cache {

class FileLock {
public:
  /// Each gives nothing if the file cannot be opened. Only an exclusive lock
  /// creates it.
  static std::optional<FileLock> shared(StringRef path);
  static std::optional<FileLock> exclusive(StringRef path);
  /// Gives nothing instead of waiting.
  static std::optional<FileLock> tryExclusive(StringRef path);

  FileLock(FileLock &&other) noexcept
      : descriptor(std::exchange(other.descriptor, -1)),
        isExclusive(other.isExclusive) {}
  ~FileLock();

  /// Sets the file's time of modification to now, if it may.
  void touch() const;

private:
  FileLock(int descriptor, bool isExclusive)
      : descriptor(descriptor), isExclusive(isExclusive) {}
  static std::optional<FileLock> take(StringRef path, bool isExclusive,
                                      bool waits);

  int descriptor;
  bool isExclusive;
};

} // namespace onnxc::cache
