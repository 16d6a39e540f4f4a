#include "lib/Config/MemoryProfile.h"

#include "lib/Config/JsonFile.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

namespace json = llvm::json;

constexpr int64_t memoryProfileVersion = 1;

std::string encodeMemoryProfile(const MemoryProfile &bytes) {
  json::Object nodes;
  for (const auto &[name, count] : bytes)
    nodes[jsonText(name)] = count;
  return formatv("{0:2}\n",
                 json::Value(json::Object{{"version", memoryProfileVersion},
                                          {"workspace", std::move(nodes)}}));
}

MemoryProfile readMemoryProfile(StringRef path) {
  json::Object root =
      readVersionedJson(path, "a memory profile", memoryProfileVersion);
  if (!root.getObject("workspace"))
    invalid("'{0}' is not a memory profile: it has no object \"workspace\"; "
            "`onnxc run --memory-profile` "
            "records one",
            path);
  MemoryProfile bytes;
  for (const auto &[name, value] : *root.getObject("workspace")) {
    int64_t count = value.getAsInteger().value_or(-1);
    if (count < 0 || count > int64_t{1} << 46)
      invalid("'{0}' has no byte count for '{1}': {2} is not a whole number of "
              "bytes",
              path, name.str(), value);
    bytes[name.str()] = count;
  }
  return bytes;
}

std::string describeStrayEntries(StringRef path, ArrayRef<std::string> names) {
  constexpr size_t mostShown = 5;
  bool isOne = names.size() == 1;
  ArrayRef<std::string> shown = names.take_front(mostShown);
  return formatv("{0} {1} of the memory profile '{2}' {3} no node that runs: "
                 "'{4}'{5}",
                 names.size(), isOne ? "entry" : "entries", path,
                 isOne ? "matches" : "match", llvm::join(shown, "', '"),
                 shown.size() < names.size() ? ", ..." : "");
}

} // namespace onnxc
