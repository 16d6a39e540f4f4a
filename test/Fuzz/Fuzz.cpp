// A fuzzer for each reader: `onnxc-fuzz --reader=NAME`, and libFuzzer's flags.
// A reader may throw an Error, and do nothing worse.

#include "lib/Artifact/Output.h"
#include "lib/Compiler/Setup.h"
#include "lib/Config/MemoryProfile.h"
#include "lib/Config/Providers.h"
#include "lib/Config/TuningFile.h"
#include "lib/Import/Import.h"
#include "lib/Import/Tensor.h"
#include "test/Fuzz/MutateModel.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

/// test/Released/0.1.0/model.onnxtxt, as this compiler compiles it.
extern "C" const onnxc_model *fuzzed_model();

namespace onnxc {

static std::string asFile(StringRef bytes, StringRef name) {
  static TemporaryFolder folder;
  return folder.write(name, bytes);
}

/// What MLIR's verifiers say is no refusal: only a fault of a pass fails them.
static void allowRefusal(function_ref<void()> read) {
  try {
    read();
  } catch (const Error &error) {
    for (StringRef start :
         {"internal error", "'graph.", "'plan.", "'func.", "operand #"})
      if (StringRef(error.what()).starts_with(start))
        throw;
  }
}

/// The importer, and all passes up to the memory plan.
static void fuzzModel(StringRef bytes) {
  static const Environment environment = [] {
    PassOptions options;
    options.foldsConstants = false; // That would run the model.
    return environmentFor(options);
  }();
  static const Targets targets(cpu::Machine::describe("", "x86-64-v3"),
                               std::nullopt, [](StringRef) { return true; });
  MLIRContext context(dialectRegistry(), MLIRContext::Threading::DISABLED);
  ImportedModel model = importModel(context, asFile(bytes, "model.onnx"), {});
  Observer strict;
  strict.verifiesEachPass = true;
  runPasses(*model.module, graphPasses(targets, environment, /*optimize=*/true),
            strict);
  runPasses(*model.module, planningPasses(targets, environment), strict);
}

/// What onnxc writes back, it must read again as the same.
static void expectRoundTrip(function_ref<bool()> isSame) {
  try {
    if (isSame())
      return;
  } catch (const Error &error) {
    llvm::errs() << error.what() << '\n';
  }
  std::abort();
}

/// .npy, and each of ONNX's four kinds of value.
static void fuzzTensor(StringRef bytes) {
  if (!bytes.starts_with("\x93")) {
    std::string path = asFile(bytes, "value.pb");
    for (int32_t kind :
         {ONNXC_TENSOR, ONNXC_SEQUENCE, ONNXC_OPTIONAL, ONNXC_MAP})
      allowRefusal([&] { readValueFile(path, kind); });
    return;
  }
  HostValue tensor = decodeNpy({{bytes.data(), bytes.size()}, nullptr});
  expectRoundTrip([&] {
    HostValue again = decodeNpy(OwnedBytes::adopt(encodeNpy(tensor)));
    return again.shape == tensor.shape && again.bytes.data == tensor.bytes.data;
  });
}

static void fuzzProvider(StringRef bytes) {
  fieldsOf(ProviderRegistry(asFile(bytes, "ep.json"), {}).choose(""));
}

static void fuzzTuning(StringRef bytes) {
  TuningFile file, again;
  file.merge(asFile(bytes, "tuning.json"));
  expectRoundTrip([&] {
    again.merge(asFile(file.encode(), "tuning.json"));
    return again.encode() == file.encode();
  });
}

static void fuzzProfile(StringRef bytes) {
  MemoryProfile profile = readMemoryProfile(asFile(bytes, "profile.json"));
  expectRoundTrip([&] {
    return readMemoryProfile(
               asFile(encodeMemoryProfile(profile), "profile.json")) == profile;
  });
}

static void createAndRun(onnxc_options options, StringRef state) {
  options.threads = 1;
  onnxc_context *context = nullptr;
  if (onnxc_create(fuzzed_model(), &options, &context) != ONNXC_OK)
    return;
  onnxc_restore_state(context, state.data(), state.size());
  constexpr int64_t shape[] = {1, 8};
  constexpr float x[8] = {1, 0, 2};
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, x);
  std::vector outputs(fuzzed_model()->output_count, onnxc_output(nullptr, 0));
  onnxc_run(context, &input, outputs.data());
  onnxc_destroy(context);
}

/// The runtime takes the bytes for a file of weights, for the content of one,
/// and for a saved state.
static void fuzzWeights(StringRef bytes) {
  std::string path = asFile(bytes, "model.weights");
  onnxc_options options = onnxc_default_options();
  options.weights_path = path.c_str();
  createAndRun(options, "");
  options.weights_path = ONNXC_FUZZED_WEIGHTS;
  createAndRun(options, bytes);
  options.weights = bytes.data();
  options.weights_bytes = bytes.size();
  createAndRun(options, "");
}

static void (*chosen)(StringRef bytes);

extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  static constexpr std::pair<StringLiteral, void (*)(StringRef)> readers[] = {
      {"model", fuzzModel},     {"tensor", fuzzTensor},
      {"ep", fuzzProvider},     {"tuning", fuzzTuning},
      {"profile", fuzzProfile}, {"weights", fuzzWeights}};
  for (StringRef argument : ArrayRef(*argv, *argc))
    for (auto [name, fuzz] : readers)
      if (argument == ("--reader=" + name).str())
        chosen = fuzz;
  if (chosen)
    return 0;
  llvm::errs() << "--reader= takes one of: "
               << llvm::join(llvm::make_first_range(readers), ", ") << '\n';
  std::exit(2);
}

/// libFuzzer mutates only inputs that reached something new. In a build with no
/// coverage, each input that its reader accepts counts as such.
static void noteAccepted([[maybe_unused]] StringRef bytes) {
#if !__has_feature(address_sanitizer)
  [[gnu::used, gnu::section("__libfuzzer_extra_counters")]] alignas(
      64) static std::array<uint8_t, 1 << 16> counters;
  counters[llvm::xxh3_64bits(bytes) % counters.size()] = 1;
#endif
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  allowRefusal([&] {
    chosen({data, size});
    noteAccepted({data, size});
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room,
                                          unsigned seed) {
  return chosen == fuzzModel ? mutateModel(data, size, room, seed)
                             : LLVMFuzzerMutate(data, size, room);
}

} // namespace onnxc
