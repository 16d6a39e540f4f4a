// The registry of execution providers, and their JSON form.

#pragma once

#include "passes/Provider.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

class ProviderRegistry {
public:
  /// The built-in providers, those that these texts of plug-ins define, and
  /// that of `file` if there is one. Throws if one is malformed, reuses a name
  /// or contradicts itself.
  ProviderRegistry(StringRef file, ArrayRef<std::string> definitions);

  ArrayRef<Provider> all() const { return providers; }
  /// With no name: that of the file, or else `cpu`. Throws for an unknown one.
  const Provider &choose(StringRef name) const;
  /// What the definition of an EP says in fields that no pass reads.
  llvm::json::Object ignoredFieldsOf(const Provider &provider) const {
    return ignoredFields.lookup(provider.name);
  }

private:
  Provider read(StringRef text);

  std::vector<Provider> providers;
  llvm::StringMap<llvm::json::Object> ignoredFields;
  size_t preferred = 0;
};

/// Every field, in the order of the documentation.
std::vector<std::pair<StringRef, llvm::json::Value>>
fieldsOf(const Provider &provider);

} // namespace onnxc
