// A variant is the set of numbers that a kernel is generated with, such as the
// sides of its tile. A strategy declares its variant as a struct:
//
//   struct TileVariant {
//     int64_t rows = 0, columns = 0;
//     void forEachField(auto visit) {
//       visit("rows", rows);
//       visit("columns", columns);
//     }
//   };
//
// `Variant` holds any such struct as data, for the passes and for the IR, where
// it is written `(rows = 4, columns = 8)`. A field is an int64_t, or an
// optional one. Tuning files store the values in the order of `forEachField`,
// so that order must not change between releases.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/ADT/Hashing.h"

#include <map>
#include <optional>
#include <string>

namespace mlir {
class AsmParser;
class AsmPrinter;
} // namespace mlir

namespace onnxc {

template <typename Struct>
concept VariantStruct =
    requires(Struct fields) { fields.forEachField([](StringRef, auto &) {}); };

class Variant {
public:
  /// The variant of a strategy that has no numbers to choose.
  Variant() = default;
  Variant(VariantStruct auto typed) {
    typed.forEachField([&](StringRef name, std::optional<int64_t> value) {
      if (value)
        add(name, *value);
    });
  }

  /// Returns nothing if a field that the struct requires is missing.
  template <VariantStruct Struct>
  std::optional<Struct> as() const {
    Struct typed;
    bool isComplete = true;
    typed.forEachField([&]<typename Field>(StringRef name, Field &field) {
      std::optional<int64_t> value = find(name);
      if constexpr (std::is_integral_v<Field>) {
        isComplete &= value.has_value();
        field = value.value_or(0);
      } else if (value) {
        field = value;
      }
    });
    return isComplete ? std::optional(typed) : std::nullopt;
  }

  void add(StringRef name, int64_t value) { fields.emplace_back(name, value); }
  std::optional<int64_t> find(StringRef name) const;
  SmallVector<int64_t> values() const;
  /// `(rows = 4, columns = 8)`; empty if there are no fields.
  std::string str() const;

  bool operator==(const Variant &) const = default;
  friend llvm::hash_code hash_value(const Variant &variant) {
    return llvm::hash_combine_range(variant.fields);
  }

private:
  SmallVector<std::pair<std::string, int64_t>, 4> fields;
};

/// The variants of one op in an artifact that may be for several CPUs.
struct VariantsByCpu {
  /// For the device that the plan is made for.
  Variant planned;
  /// For each older CPU that needs another variant, by the CPU's name.
  std::map<std::string, Variant, std::less<>> older = {};

  const Variant &forCpu(StringRef name) const;

  /// `(rows = 8) for "x86-64-v3"(rows = 4)`
  void print(AsmPrinter &printer) const;
  static FailureOr<VariantsByCpu> parse(AsmParser &parser);

  bool operator==(const VariantsByCpu &) const = default;
  friend llvm::hash_code hash_value(const VariantsByCpu &variants) {
    return hash_value(variants.planned);
  }
};

} // namespace onnxc
