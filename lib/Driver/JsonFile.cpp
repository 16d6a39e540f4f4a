#include "lib/Driver/JsonFile.h"

#include "lib/Import/File.h"
#include "lib/Support/Error.h"

namespace onnxc {

llvm::json::Value parseJson(StringRef text, StringRef subject) {
  std::string problem = "it nests too deeply";
  if (!nestsTooDeeply(text)) {
    auto parsed = llvm::json::parse(withoutByteOrderMark(text));
    if (parsed)
      return std::move(*parsed);
    problem = llvm::toString(parsed.takeError());
  }
  std::optional<StringRef> kind = recognize(text);
  invalid("{0} is not JSON: {1}", subject,
          kind ? "it is " + kind->str() : problem);
}

std::string jsonText(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

llvm::json::Object readVersionedJson(StringRef path, int64_t newest) {
  llvm::json::Value parsed =
      parseJson(asText(readFile(path)), ("'" + path + "'").str());
  llvm::json::Object *root = parsed.getAsObject();
  int64_t version = root ? root->getInteger("version").value_or(0) : 0;
  if (version > newest)
    unsupported("'{0}' has version {1}, and this onnxc knows up to {2}", path,
                version, newest);
  return version < 1 ? llvm::json::Object() : std::move(*root);
}

} // namespace onnxc
