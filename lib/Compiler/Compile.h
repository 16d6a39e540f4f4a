// From a model's file to an artifact's.

#pragma once

#include "lib/Artifact/FileClaims.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Import/Import.h"
#include "lib/Report/MemoryMap.h"
#include "lib/Support/Parallel.h"

namespace onnxc {

struct CompileOptions {
  std::string model;
  /// Ends in `.so`, `.a` or `.o`, unless text is asked for.
  std::string output;
  /// The prefix of the symbols; by default from the output's name.
  std::string name;
  std::string depfile;
  /// Each ends in `.json` or `.html`.
  std::vector<std::string> reports;
  MemoryOptions memory;
  std::string memoryProfile;
  /// Objects and libraries with the functions of custom ops, for a `.so`.
  std::vector<std::string> links;
  enum class Emit : uint8_t {
    Artifact,
    Assembly,
    LLVM,
    Ptx
  } emit = Emit::Artifact;
  ImportOptions import;
  /// Empty for this machine's.
  std::string triple, cpu;
  /// For the cuda back end. The first two may be empty.
  std::string gpu, precision;
  bool allowsFallback = true, assembles = true;
  /// `f16` or `bf16` for the cache that `import.state` names; empty for its
  /// own.
  std::string stateType;
  bool keepsLastToken = false;
  /// Whether contexts by default treat denormal floats as zero.
  bool flushesDenormals = false;
  /// The EP's name; by default that of the file if there is one, or else `cpu`.
  std::string provider, providerFile;
  /// In place of the EP's.
  std::optional<int64_t> accuracyLevel;
  std::optional<Role> role;
  /// The names of rules and strategies.
  std::vector<std::string> disabled;
  Plugin plugins;
  std::vector<std::string> pluginFiles;
  /// What those hold for this CPU is added to the timings.
  std::vector<std::string> tuningFiles;
  Timings timings;
  Jobs jobs;
  bool optimize = true, foldsConstants = true, convertsVersions = true;
  /// Only look for mistakes in the options, or also in how they fit the model.
  enum class Check : uint8_t { None, Options, Model } check = Check::None;
  /// If set, the output is the IR after the last run of this pass.
  std::string stopAfter;
};

/// Of the EP's own device.
struct CompileResult {
  std::string processor;
  size_t launches;
  /// The arena may be ONNXC_UNBOUNDED.
  uint64_t weightBytes, arenaBytes;
  /// What it needs, and its budget.
  int64_t totalBytes;
  std::optional<int64_t> budget;
  /// The products that `--accuracy-level 4` would make faster, if the user has
  /// not chosen a level.
  int64_t fasterAtLevel4;
};

/// The environment of the graph passes. Throws if a name in the options is
/// unknown.
Environment environmentFor(const CompileOptions &options);

/// Throws an Error, and then has changed no file. There is no result if it was
/// told to stop after a check or a pass. `claims` has the other files of the
/// command, and gets those of the compile.
std::optional<CompileResult> compile(const CompileOptions &options,
                                     const Observer &observer,
                                     FileClaims &claims);

inline std::optional<CompileResult> compile(const CompileOptions &options,
                                            const Observer &observer = {}) {
  FileClaims claims;
  return compile(options, observer, claims);
}

} // namespace onnxc
