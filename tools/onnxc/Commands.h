// The subcommands. The flags are read into these structs, and each
// command throws an Error if it fails.

#pragma once

#include "lib/Artifact/FileClaims.h"
#include "lib/Session/Artifact.h"
#include "lib/Session/Session.h"
#include "lib/Support/Error.h"
#include "onnxc/compiler.h"
#include "targets/CPU/Machine.h"
#include "llvm/Support/JSON.h"

namespace onnxc::cli {

struct RunFlags {
  std::string artifact;
  /// A folder in ONNX's test layout, or files by input name.
  std::string data;
  std::map<std::string, std::string> inputs;
  std::string outputDir, weights, memoryProfile;
  onnxc_options runtime = onnxc_default_options();
};

struct BenchFlags {
  RunFlags run;
  /// For random inputs: the value of each free dimension.
  std::map<std::string, int64_t> dims;
  /// For a model that can generate: the tokens of a prompt and those after it,
  /// in each of so many sequences.
  std::optional<int64_t> prompt, tokens, sequences;
  int64_t runs = 0; ///< Zero for as many as fit in about a second.
  bool profile = false, json = false;
  std::string profileFile;
};

struct VerifyFlags {
  CompileOptions compile;
  std::string data;
  double tolerance = 1e-4;
  bool usesOnnxRuntime = false;
};

struct TuneFlags {
  CompileOptions compile;
  std::string output, data;
  /// For random inputs: the value of each free dimension.
  std::map<std::string, int64_t> sizes;
  double timeLimit = 300; ///< In seconds.
};

struct InspectFlags {
  /// A model or an artifact.
  std::string file;
  ImportOptions import;
  bool json = false;
};

struct CacheFlags {
  bool trims = false;
  /// What to trim down to; by default the cache's limit.
  std::optional<uint64_t> bytes;
};

struct EpsFlags {
  std::string name, file;
  std::vector<std::string> plugins;
  bool json = false;
};

void compileCommand(const CompileOptions &options);
void runCommand(const RunFlags &flags);
void benchCommand(const BenchFlags &flags);
void verifyCommand(const VerifyFlags &flags);
void tuneCommand(const TuneFlags &flags);
void inspectCommand(const InspectFlags &flags);
void describeModel(const InspectFlags &flags);
void cacheCommand(const CacheFlags &flags);
void epsCommand(const EpsFlags &flags);
void opsCommand(bool json);

//===--- Shared by several commands ---------------------------------------===//

/// Compiles, and prints the progress, warnings and dumps to standard error.
std::optional<CompileResult> compileAndPrint(const CompileOptions &options);

/// Whether it is a decoder with state, by the names of its ports.
bool canGenerate(const Artifact &artifact);
/// The median times of a prompt and of the tokens after it, which it also
/// prints unless JSON is wanted.
llvm::json::Object benchGeneration(const Artifact &artifact,
                                   const BenchFlags &flags, int64_t runs);

/// The first CPU of the options whose code this machine can run. Throws if
/// there is none.
cpu::Machine requireRunnable(const TargetOptions &options);

/// `folder/input_0.pb` and so on, for `kind` "input" or "output": those
/// that exist, and their values.
std::vector<std::string> numberedFiles(StringRef folder, StringRef kind);
std::vector<HostValue> readNumbered(StringRef folder, StringRef kind,
                                    ArrayRef<const onnxc_port *> ports);
std::vector<HostValue> readInputs(const Artifact &artifact,
                                  const RunFlags &flags);
/// The files that a run of the artifact on these inputs reads.
FileClaims claimsOfRun(const Artifact &artifact, const RunFlags &flags,
                       ArrayRef<HostValue> inputs);
/// Floats are normal, and integers 0 or 1, which makes valid indices and masks.
std::vector<HostValue>
randomInputs(const Artifact &artifact,
             function_ref<int64_t(const onnxc_dim &)> sizeOf);
/// With the sizes that `flag` has given, and the others as near `usual` as they
/// can be.
std::vector<HostValue> randomInputs(const Artifact &artifact,
                                    const std::map<std::string, int64_t> &sizes,
                                    StringRef flag, int64_t usual);

/// Returns the relative L2 error, and throws if the values do not match.
/// Integers, infinities and NaN must be exact.
double compare(const HostValue &actual, const HostValue &expected,
               double tolerance);

/// Warns of outputs that are all zero or not finite, on which two wrong sides
/// agree too easily.
void warnOfSuspectOutputs(const Artifact &artifact,
                          ArrayRef<HostValue> outputs);

/// On one line, and with nothing that a terminal would obey.
std::string escaped(StringRef text);

/// `float[1, 3, 224, 224]`
std::string describe(const HostValue &value);

/// An element of a tensor of any float type.
double realAt(const HostValue &tensor, int64_t index);
/// The format of a float type; null for any other.
const llvm::fltSemantics *floatFormat(const ElementType &type);

} // namespace onnxc::cli
