// An execution provider (EP): one record that says which fused ops a back end
// wants. Passes read it and know no EP by name. docs/providers.md describes the
// fields, and lib/Config/Providers.cpp has the registry.

#pragma once

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"

#include <map>

namespace onnxc {

struct Provider {
  /// Element types, by ONNX's names.
  using Types = std::vector<std::string>;
  static bool includes(const Types &types, Type type) {
    return llvm::is_contained(types, ElementType::find(type)->name);
  }

  std::string name, backend;

  Types attentionTypes, groupedQueryAttentionTypes, packedQkvTypes;
  bool activations = false;
  bool normalization = false;
  bool skipNormalization = false;
  bool rotaryEmbedding = false;
  bool fusedMatMul = false;
  bool integerProducts = false;
  bool packedQkvInAttention = false;
  bool blockQuantizedMatMul = false;
  int64_t accuracyLevel = 0;
  bool graphCapture = false;
  std::map<std::string, std::string> options;
};

/// What a model is for. It decides which fusions are expected.
enum class Role : uint8_t { None, Decoder, Encoder, Vision, Embedding };
constexpr StringLiteral roleNames[] = {"none", "decoder", "encoder", "vision",
                                       "embedding"};

inline Role roleNamed(StringRef name) {
  const StringLiteral *found = llvm::find(roleNames, name);
  if (found == std::end(roleNames))
    wrongUsage("there is no role '{0}'", name);
  return static_cast<Role>(found - std::begin(roleNames));
}

} // namespace onnxc
