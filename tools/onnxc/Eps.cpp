#include "lib/Config/Plugins.h"
#include "lib/Config/Providers.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::cli {

namespace json = llvm::json;

static void writeJson(json::OStream &os, const ProviderRegistry &registry,
                      const Provider &provider) {
  os.object([&] {
    for (const auto &[key, value] : fieldsOf(provider))
      os.attribute(key, value);
    for (const auto &[key, value] : registry.ignoredFieldsOf(provider))
      os.attribute(key, value);
  });
}

static std::string cell(const json::Value &value) {
  if (std::optional<bool> flag = value.getAsBoolean())
    return *flag ? "yes" : "-";
  if (const json::Array *list = value.getAsArray())
    return list->empty() ? "-"
                         : llvm::join(llvm::map_to_vector(*list, cell), ",");
  return value.getAsString() ? value.getAsString()->str()
                             : formatv("{0}", value).str();
}

/// A column for each provider.
static void printTable(ArrayRef<Provider> providers) {
  auto columns = llvm::map_to_vector(providers, fieldsOf);
  for (size_t row = 0; row < columns.front().size(); ++row) {
    std::string line = formatv("{0,-31}", columns.front()[row].first);
    for (const auto &column : columns)
      line += formatv("{0,-23} ", cell(column[row].second));
    llvm::outs() << StringRef(line).rtrim() << '\n';
  }
}

void epsCommand(const EpsFlags &flags) {
  ProviderRegistry registry(flags.file, loadPlugins(flags.plugins).providers);
  ArrayRef<Provider> shown =
      flags.name.empty() ? registry.all() : registry.choose(flags.name);
  if (!flags.json)
    return printTable(shown);
  json::OStream os(llvm::outs(), /*IndentSize=*/2);
  if (flags.name.empty())
    os.array([&] {
      for (const Provider &provider : shown)
        writeJson(os, registry, provider);
    });
  else
    writeJson(os, registry, shown.front());
  llvm::outs() << '\n';
}

} // namespace onnxc::cli
