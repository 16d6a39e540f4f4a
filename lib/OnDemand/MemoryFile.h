// A file that is on no disk, for code that the dynamic loader must read.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>

namespace onnxc::cache {

class MemoryFile {
public:
  explicit MemoryFile(StringRef content);
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile();

  /// The loader knows a library by its path, which a later file may get. So
  /// unload the library before this is destroyed.
  std::string path() const;

private:
  int descriptor;
};

} // namespace onnxc::cache
