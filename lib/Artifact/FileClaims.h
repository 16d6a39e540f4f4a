// Keeps a command from destroying a file of the user's.

#pragma once

#include "lib/Support/LLVM.h"

#include <vector>

namespace onnxc {

/// The files that one command reads and writes. A claim that clashes with an
/// earlier one throws, however the two paths are spelled or linked. So claim a
/// file before writing it, and as early as its name is known.
class FileClaims {
public:
  void read(ArrayRef<std::string> paths);

  /// For a file that the user has named. `writer` is for messages, as in
  /// "--report"; only the same one may claim the file again.
  void write(StringRef path, StringRef writer);

  /// For a file whose name onnxc has chosen. If there is one, onnxc must have
  /// written it: the regular expression `mark` must match near its start.
  void writeUnnamed(StringRef path, StringRef writer, StringRef mark);

private:
  struct Claim {
    Claim(StringRef path, StringRef writer);
    bool isSameFile(const Claim &other) const;

    std::string path, resolved, writer;
  };
  static void checkNotRead(const Claim &written, const Claim &source);

  std::vector<Claim> reads, writes;
};

} // namespace onnxc
