// The options of a compile, in a group for each stage that reads them. Each
// field is a flag of `onnxc compile`, and has that flag's default.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace onnxc {

/// How the model's file is read.
struct ImportOptions {
  /// `--dim`: the least and the greatest value of a named dimension.
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  /// `--shape`: the shape of an input. Each dimension is a number or a name.
  std::map<std::string, std::vector<std::string>> shapes;
  /// `--bind`: inputs to make constants of, and their files.
  std::map<std::string, std::string> bindings;
  /// `--custom-op`: the C function of each custom op, by `domain.Name`.
  std::map<std::string, std::string> customOps;
  /// `--state`: inputs that the context keeps, and the outputs that replace
  /// them.
  std::map<std::string, std::string> state;
  /// `--state auto`: also pair inputs with outputs by their names.
  bool findsState = false;
  /// `--context`: the most tokens of a sequence. It bounds those dimensions of
  /// a model with state that `dims` does not.
  std::optional<int64_t> context;
  /// `--expose`: tensors to add to the outputs.
  std::vector<std::string> exposed;
  /// `--keep-initialized-inputs`
  bool keepsInitializedInputs = false;
  /// `--keep-input`: the same for these inputs alone.
  std::vector<std::string> keptInputs;

  bool keepsState() const { return findsState || !state.empty(); }
};

/// What the code is for.
struct TargetOptions {
  /// `--triple` and `--cpu`. Empty stands for the default.
  std::string triple, cpu;
  /// `--gpu`, as `sm_80`.
  std::string gpu;
  /// `--ep` and `--ep-file`. With no name, the provider is that of the file if
  /// there is one, or else `cpu`.
  std::string provider, providerFile;
};

/// What the passes do to the model.
struct PassOptions {
  /// `-O0`, `--no-fold`, `--no-convert` and `--no-fallback` each clear one.
  bool optimize = true, foldsConstants = true, convertsVersions = true,
       allowsFallback = true;
  /// `--disable`: the names of rules and strategies.
  std::vector<std::string> disabled;
  /// `--role`. It is inferred if empty.
  std::string role;
  /// `--precision`: `f32`, `tf32`, `f16` or `bf16`. Empty keeps the model's.
  std::string precision;
  /// `--keep-f32`: the names of nodes, or globs of them.
  std::vector<std::string> keptInF32;
  /// `--accuracy-level`, from 0 to 4, in place of the provider's.
  std::optional<int64_t> accuracyLevel;
  /// `--state-type`: `f16`, `bf16` or `int8`. Empty keeps the model's.
  std::string stateType;
  /// `--last-token`
  bool keepsLastToken = false;
  /// `--tuning`
  std::vector<std::string> tuningFiles;
};

/// The most memory that a context may make resident on one device.
struct Budget {
  /// None for no limit.
  std::optional<int64_t> bytes;
  /// `min`: the least that any plan needs, in place of `bytes`.
  bool isSmallest = false;

  explicit operator bool() const { return bytes || isSmallest; }
};

/// `--memory-budget`
struct Budgets {
  /// For the provider's own device, unless `cpu` or `cuda` names that one.
  Budget own;
  Budget cpu, cuda;
};

/// What the plan must fit in, and what counts against that.
struct MemoryOptions {
  Budgets budgets;
  /// `--threads`: how many a budget must hold for.
  int64_t threads = 1;
  /// `--budget-excludes-weights` clears it.
  bool countsWeights = true;
  /// `--weights`. By default they are external only for a `.wasm`.
  std::optional<bool> hasExternalWeights;
  /// `--memory-profile`
  std::string profileFile;
};

/// The files that are written.
struct OutputOptions {
  /// `--output`. An artifact's ending says its kind, as `.so` or `.a` do.
  std::string file;
  /// `--name`: the prefix of the symbols. By default it is the file's stem.
  std::string name;
  /// `--emit`
  enum class Emit : uint8_t { Artifact, Assembly, LLVM, Ptx };
  Emit emit = Emit::Artifact;
  /// `--stop-after`: the file gets the IR after the last run of this pass.
  std::string stopAfter;
  /// `--link`: objects and libraries with the functions of custom ops.
  std::vector<std::string> links;
  /// `--no-cubin` clears it.
  bool assemblesPtx = true;
  /// `--flush-denormals`
  bool flushesDenormals = false;
  /// `--report`. Each ends in `.json` or `.html`.
  std::vector<std::string> reports;
  /// `--depfile`
  std::string depfile;
  /// The compile fails rather than overwrite one of these. The files that it
  /// reads itself need not be listed.
  std::vector<std::string> protectedFiles;
};

/// `--dump`
struct DumpOptions {
  bool trace = false, strategies = false, memory = false, ir = false;
  /// `--dump-dir`. If it is empty, the dumps go to Listener::onDump.
  std::string folder;
  /// `--verify-each`
  bool verifiesEachPass = false;
};

struct CompileOptions {
  /// The ONNX file, binary or text.
  std::string model;
  ImportOptions import;
  TargetOptions target;
  PassOptions passes;
  MemoryOptions memory;
  OutputOptions output;
  DumpOptions dump;
  /// `--plugin`. These libraries stay loaded after the compile.
  std::vector<std::string> plugins;
  /// `--jobs`: the threads that compile. Zero stands for all cores.
  unsigned jobs = 0;
  /// `--check`: only look for mistakes in the options, or also read the model.
  enum class Check : uint8_t { None, Options, Model };
  Check check = Check::None;
};

} // namespace onnxc
