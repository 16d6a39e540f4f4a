#include "lib/Driver/MemoryProfile.h"

#include "lib/Driver/JsonFile.h"
#include "lib/Support/Error.h"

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
  json::Object root = readVersionedJson(path, memoryProfileVersion);
  if (!root.getObject("workspace"))
    invalid("'{0}' is not a memory profile; `onnxc run --memory-profile` "
            "records one",
            path);
  MemoryProfile bytes;
  for (const auto &[name, value] : *root.getObject("workspace")) {
    int64_t count = value.getAsInteger().value_or(-1);
    if (count < 0 || count > int64_t{1} << 46)
      invalid("'{0}' has no byte count for '{1}'", path, name.str());
    bytes[name.str()] = count;
  }
  return bytes;
}

} // namespace onnxc
