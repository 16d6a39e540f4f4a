// From a model's file to an artifact's.

#pragma once

#include "lib/Driver/Pipeline.h"
#include "lib/Import/Import.h"

namespace onnxc {

struct CompileOptions {
  std::string model;
  /// Ends in `.so`, `.a` or `.o`, unless text is asked for.
  std::string output;
  /// The prefix of the symbols; by default from the output's name.
  std::string name;
  std::string depfile;
  enum class Emit : uint8_t { Artifact, Assembly, LLVM } emit = Emit::Artifact;
  ImportOptions import;
  /// Empty for this machine's.
  std::string triple, cpu;
  bool optimize = true;
};

struct CompileResult {
  std::string cpu;
  size_t launches;
  uint64_t weightBytes, activationBytes;
};

/// Throws an Error, and then has changed no file.
CompileResult compile(const CompileOptions &options,
                      const Observer &observer = {});

} // namespace onnxc
