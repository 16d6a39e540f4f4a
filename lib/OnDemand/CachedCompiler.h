// Describes and compiles models for a running program, once for each content.

#pragma once

#include "lib/Cache/Store.h"
#include "lib/OnDemand/MemoryFile.h"

#include <memory>

namespace onnxc::cache {

/// A model as a file, or in the caller's memory.
struct Source {
  /// For people.
  std::string name;
  /// Empty for a model in memory.
  std::string path = "";
  StringRef bytes = "";
  /// For a model in memory, the parts of its file of external data.
  std::vector<StringRef> data = {};

  static constexpr StringLiteral dataFile = "model.data";
};

/// An artifact, which stays in place as long as this lives.
struct Compiled {
  Entry entry;
  std::string library;
  /// Empty if they are embedded.
  std::string weights;
  /// What `library` names, if the entry is on a disk that forbids code.
  std::unique_ptr<MemoryFile> copy = nullptr;
};

/// The calls throw an Error. Any number of threads may make them at once.
class CachedCompiler {
public:
  explicit CachedCompiler(Source source);

  /// What `onnxc inspect --json` prints.
  const std::string &description() const { return described; }
  /// `flags` are those of `onnxc compile`, and must name no file.
  Compiled compile(std::vector<std::string> flags) const;

private:
  std::string digestOfFile(StringRef path) const;
  std::string digestOfModel() const;
  std::vector<std::string> externalFiles() const;
  std::string digestOfData() const;
  /// The result of running the compiler on the model with these arguments.
  Entry obtain(std::vector<std::string> arguments, StringRef dataDigest,
               StringRef output) const;

  Source source;
  std::optional<Store> own;
  std::string modelDigest, described;
};

} // namespace onnxc::cache
