#include "lib/Ort/ContextNode.h"

#include "lib/Cache/Digest.h"
#include "lib/OnDemand/CompilerProcess.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace onnxc::ort {

/// The attribute `notes` is this, and then the digest of the library.
static constexpr StringLiteral notesOfVersion1 = "version=1 digest=";

template <typename T>
static T attributeOr(Ort::ConstNode node, const char *name, T fallback) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute)
    check(attribute.GetValue(fallback));
  return fallback;
}

bool isOwnContextNode(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" &&
         node.GetDomain() == "com.microsoft" &&
         attributeOr<std::string>(node, "source", "") == providerName;
}

static std::string pathOfContextModel(StringRef modelPath,
                                      const Settings &settings) {
  SmallString<128> path(settings.contextPath.empty() ? modelPath
                                                     : settings.contextPath);
  if (path.empty())
    wrongUsage("an EPContext model in memory needs ep.context_file_path, or "
               "ep.context_embed_mode=1");
  std::ignore = llvm::sys::fs::make_absolute(path);
  return std::string(path);
}

static std::string weightsBeside(StringRef library) {
  return (library + ".weights").str();
}

/// By a rename, since a running program may have mapped the old file.
static void copyInPlace(const std::string &from, const std::string &to) {
  namespace fs = llvm::sys::fs;
  SmallString<128> partial;
  fs::createUniquePath(to + ".%%%%%%", partial, /*MakeAbsolute=*/false);
  std::error_code error = fs::copy_file(from, partial);
  if (!error)
    error = fs::rename(partial, to);
  if (error) {
    std::ignore = fs::remove(partial);
    invalid("cannot write '{0}': {1}", to, error.message());
  }
}

Ort::Node writeContextNode(const std::string &name,
                           const cache::Compiled &compiled,
                           const std::vector<std::string> &inputs,
                           const std::vector<std::string> &outputs,
                           StringRef modelPath, const Settings &settings) {
  std::string digest = cache::digestOfFile(compiled.library), content;
  if (settings.embedsContext) {
    if (!compiled.weights.empty())
      wrongUsage("the weights of a large model, or of one with a budget, need "
                 "a file of their own; set ep.context_embed_mode to 0");
    content = cache::readWhole(compiled.library);
  } else {
    std::string model = pathOfContextModel(modelPath, settings);
    content = formatv("{0}_onnxc_{1}.so", llvm::sys::path::stem(model),
                      digest.substr(0, 16));
    std::string library =
        (llvm::sys::path::parent_path(model) + "/" + content).str();
    copyInPlace(compiled.library, library);
    if (!compiled.weights.empty())
      copyInPlace(compiled.weights, weightsBeside(library));
  }

  std::vector<Ort::OpAttr> attributes;
  auto addText = [&](const char *key, const std::string &text) {
    attributes.emplace_back(key, text.data(), static_cast<int>(text.size()),
                            ORT_OP_ATTR_STRING);
  };
  addText("source", providerName);
  addText("ep_sdk_version", ONNXC_VERSION);
  addText("partition_name", name);
  addText("notes", notesOfVersion1.str() + digest);
  addText("ep_cache_context", content);
  int64_t mode = settings.embedsContext;
  attributes.emplace_back("embed_mode", &mode, 1, ORT_OP_ATTR_INT);
  return {"EPContext", "com.microsoft", name, inputs, outputs, attributes};
}

std::unique_ptr<Library> loadContextNode(Ort::ConstNode node,
                                         StringRef modelPath,
                                         const Settings &settings) {
  if (!settings.trustsContext)
    wrongUsage("the model holds native code, which could do anything that this "
               "program can. If you trust its maker, give {0} the option "
               "trust_context=1",
               providerName);
  auto notes = attributeOr<std::string>(node, "notes", "");
  StringRef digest = notes;
  if (!digest.consume_front(notesOfVersion1))
    unsupported("node '{0}' is in a format of a later onnxc", node.GetName());

  auto content = attributeOr<std::string>(node, "ep_cache_context", "");
  if (attributeOr<int64_t>(node, "embed_mode", 1)) {
    if (cache::digestOf(StringRef(content)) != digest)
      invalid("the code in node '{0}' is damaged", node.GetName());
    return std::make_unique<Library>(content);
  }
  std::string model = pathOfContextModel(modelPath, settings),
              library =
                  (llvm::sys::path::parent_path(model) + "/" + content).str();
  if (cache::digestOfFile(library) != digest)
    invalid("'{0}' is damaged, or belongs to another model", library);
  std::string weights = weightsBeside(library);
  return std::make_unique<Library>(
      library, llvm::sys::fs::exists(weights) ? weights : "");
}

} // namespace onnxc::ort
