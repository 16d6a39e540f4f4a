// Files that appear whole or not at all.

#pragma once

#include "lib/Support/LLVM.h"

namespace onnxc {

/// Files that are written beside their destinations, and replace those only
/// once all are complete. Until then, an error or a signal removes them. A
/// device or a pipe is written to directly.
class Outputs {
public:
  /// It refuses to replace any of `sources`.
  explicit Outputs(ArrayRef<std::string> sources = {}) : sources(sources) {}
  Outputs(const Outputs &) = delete;
  Outputs &operator=(const Outputs &) = delete;
  ~Outputs();

  void add(StringRef path, function_ref<void(raw_ostream &)> write,
           bool executable = false);
  void add(StringRef path, StringRef content) {
    add(path, [&](raw_ostream &os) { os << content; });
  }
  void commit();

private:
  struct File {
    std::string temporary, destination;
  };
  std::vector<File> files;
  ArrayRef<std::string> sources;
};

/// Writes one such file.
void writeFile(StringRef path, StringRef content);

/// A folder that is removed with its owner.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::string path(StringRef name) const { return folder + "/" + name.str(); }
  /// Returns the path of the new file.
  std::string write(StringRef name, StringRef content) const;

private:
  std::string folder;
};

} // namespace onnxc
