#include "lib/Ort/Settings.h"

#include "lib/Support/ByteSize.h"

#include <map>

namespace onnxc::ort {

/// ONNX Runtime keeps a provider's options among the session's, with a prefix.
static std::map<std::string, std::string>
ownOptions(Ort::ConstSessionOptions options) {
  OrtKeyValuePairs *entries = nullptr;
  Ort::ThrowOnError(
      Ort::GetApi().GetSessionOptionsConfigEntries(options, &entries));
  std::string prefix = "ep." + StringRef(providerName).lower() + ".";
  std::map<std::string, std::string> own;
  for (const auto &[key, value] :
       Ort::KeyValuePairs(entries).GetKeyValuePairs())
    if (key.starts_with(prefix))
      own[key.substr(prefix.size())] = value;
  return own;
}

Settings::Settings(Ort::ConstSessionOptions options) {
  auto isOn = [&](const char *key) {
    return options.GetConfigEntryOrDefault(key, "0") == "1";
  };
  maySpin = options.GetConfigEntryOrDefault("session.intra_op.allow_spinning",
                                            "1") == "1";
  flushesDenormals = isOn("session.set_denormal_as_zero");
  writesContext = isOn("ep.context_enable");
  embedsContext = isOn("ep.context_embed_mode");
  contextPath = options.GetConfigEntryOrDefault("ep.context_file_path", "");

  // An EPContext model is made to run elsewhere.
  std::string cpu = writesContext ? "portable" : "";
  for (const auto &[key, value] : ownOptions(options)) {
    auto require = [&](bool holds, StringRef expected) {
      if (!holds)
        wrongUsage("{0}: {1} takes {2}, not '{3}'", providerName, key, expected,
                   value);
    };
    if (key == "memory_budget") {
      memoryBudget = parseByteSize(value).value_or(0);
      require(memoryBudget > 0, "a size such as 64MiB");
    } else if (key == "precision") {
      require(llvm::is_contained({"f32", "f16", "bf16"}, value),
              "f32, f16 or bf16");
      flags.push_back("--precision=" + value);
    } else if (key == "cpu") {
      cpu = value;
    } else if (key == "trust_context") {
      require(value == "0" || value == "1", "0 or 1");
      trustsContext = value == "1";
    } else {
      wrongUsage("{0} has no option '{1}'; it has: cpu, memory_budget, "
                 "precision, trust_context",
                 providerName, key);
    }
  }
  if (!cpu.empty())
    flags.push_back("--cpu=" + cpu);
}

} // namespace onnxc::ort
