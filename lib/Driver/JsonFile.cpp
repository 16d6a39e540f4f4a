#include "lib/Driver/JsonFile.h"

#include "lib/Import/File.h"
#include "lib/Support/Error.h"

namespace onnxc {

llvm::json::Value parseJson(StringRef text, StringRef subject) {
  text.consume_front("\xEF\xBB\xBF");
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(text);
  if (!parsed)
    invalid("{0} is not JSON: {1}", subject,
            llvm::toString(parsed.takeError()));
  return std::move(*parsed);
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
