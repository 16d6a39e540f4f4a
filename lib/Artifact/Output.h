// Files that appear whole or not at all.

#pragma once

#include "lib/Support/LLVM.h"

namespace onnxc {

std::string withExtension(StringRef file, StringRef extension);

/// Whether writing to a path adds to it: a device, a pipe, or a descriptor of
/// this process.
bool isStream(StringRef path);

/// Files that are written beside their destinations, and replace those only
/// once all are complete. Until then, an error or a signal removes them. A
/// stream is written to directly.
class Outputs {
public:
  Outputs() = default;
  Outputs(const Outputs &) = delete;
  Outputs &operator=(const Outputs &) = delete;
  ~Outputs();

  void add(StringRef path, function_ref<void(raw_ostream &)> write,
           bool executable = false);
  void add(StringRef path, StringRef content) {
    add(path, [&](raw_ostream &os) { os << content; });
  }
  /// For the weights of an artifact that is added later. They appear as
  /// `PATH.IDENTITY.new` before any file is replaced, and take their own name
  /// last. A context looks for both names, so the artifact has its weights at
  /// whatever moment this process is killed.
  void addStaged(StringRef path, uint64_t identity,
                 function_ref<void(raw_ostream &)> write);

  /// Replaces the files, the first one last, while signals wait. Processes that
  /// give the same `lockFile` take turns.
  void commit(StringRef lockFile = "");

private:
  struct File {
    std::string temporary, destination, staged = {};
  };
  std::vector<File> files;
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
