// The registry of execution providers, and their JSON form.

#pragma once

#include "passes/Provider.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

class ProviderRegistry {
public:
  /// The built-in providers, and that of `file` if there is one. Throws if the
  /// file is malformed, reuses a name or contradicts itself.
  explicit ProviderRegistry(StringRef file = "");

  ArrayRef<Provider> all() const { return providers; }
  /// With no name: that of the file, or else `cpu`. Throws for an unknown one.
  const Provider &choose(StringRef name) const;

private:
  Provider read(StringRef file) const;

  std::vector<Provider> providers;
  size_t preferred = 0;
};

/// Every field, in the order of the documentation.
std::vector<std::pair<StringRef, llvm::json::Value>>
fieldsOf(const Provider &provider);

} // namespace onnxc
