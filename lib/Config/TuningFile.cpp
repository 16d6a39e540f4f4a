#include "lib/Config/TuningFile.h"

#include "lib/Config/JsonFile.h"
#include "lib/Support/Error.h"

namespace onnxc {

namespace json = llvm::json;

constexpr int64_t tuningVersion = 1;
/// A time such as 1e999 would not be written back as a number.
constexpr double longestMs = 1e15;

void TuningFile::merge(StringRef path) {
  json::Object root = readVersionedJson(path, "a tuning file", tuningVersion);
  if (!root.getArray("records"))
    invalid("'{0}' is not a tuning file: it has no list \"records\"; `onnxc "
            "tune` writes one",
            path);
  for (auto [number, record] : llvm::enumerate(*root.getArray("records"))) {
    std::string cpu, op, strategy;
    std::vector<int64_t> parameters;
    double ms = 0;
    json::Path::Root problem;
    json::ObjectMapper fields(record, problem);
    if (!fields || !fields.map("cpu", cpu) || !fields.map("op", op) ||
        !fields.map("strategy", strategy) ||
        !fields.map("parameters", parameters) || !fields.map("ms", ms))
      invalid("'{0}', record {1}: {2}", path, number,
              llvm::toString(problem.getError()));
    byCpu[cpu][op][{strategy, llvm::to_vector(parameters)}] =
        std::clamp(ms, -longestMs, longestMs);
  }
}

/// A line for each record, in a fixed order, so that files diff well.
std::string TuningFile::encode() const {
  std::string text =
      formatv(R"({{"version": {0}, "records": [)", tuningVersion);
  StringRef separator = "\n";
  for (const auto &[cpu, timings] : byCpu)
    for (const auto &[op, times] : timings)
      for (const auto &[choice, ms] : times)
        text += formatv(R"({0}{{"cpu": {1}, "op": {2}, "strategy": {3}, )"
                        R"("parameters": [{4}], "ms": {5:F6}})",
                        std::exchange(separator, ",\n"), json::Value(cpu),
                        json::Value(jsonText(op)), json::Value(choice.strategy),
                        llvm::make_range(choice.parameters.begin(),
                                         choice.parameters.end()),
                        ms);
  return text + "\n]}\n";
}

} // namespace onnxc
