#include "lib/Config/JsonFile.h"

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

int64_t versionNumber(const llvm::json::Value &version, StringRef subject) {
  int64_t number = version.getAsInteger().value_or(0);
  if (number < 1)
    invalid("{0} has the version {1}{2}; it must be a whole number, as in "
            "\"version\": 1",
            subject, version, version.getAsString() ? " in quotes" : "");
  return number;
}

llvm::json::Object readVersionedJson(StringRef path, StringRef kind,
                                     int64_t newest) {
  std::string subject = ("'" + path + "'").str();
  llvm::json::Value parsed = parseJson(asText(readFile(path)), subject);
  llvm::json::Object *root = parsed.getAsObject();
  if (!root)
    invalid("{0} is not {1}: it must be a JSON object", subject, kind);
  if (!root->get("version"))
    invalid("{0} is not {1}: it has no version, as in \"version\": {2}",
            subject, kind, newest);
  if (int64_t version = versionNumber(*root->get("version"), subject);
      version > newest)
    unsupported("{0} has version {1}, and this onnxc knows up to {2}", subject,
                version, newest);
  return std::move(*root);
}

} // namespace onnxc
