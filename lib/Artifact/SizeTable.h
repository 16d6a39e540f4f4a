// Writes sizes as the data that lib/Runtime/Sizes.c evaluates.

#pragma once

#include "lib/Artifact/ConstantData.h"
#include "lib/Support/Size.h"

#include <unordered_map>

namespace onnxc {

/// A bound of a size as an integer.
inline int64_t saturate(double bound) {
  return bound >= 0x1p63 ? INT64_MAX
                         : static_cast<int64_t>(std::max(bound, -0x1p63));
}

class SizeTable {
public:
  /// `positions` says where each symbol lies among those of a run.
  SizeTable(ConstantData &data, llvm::StringMap<int64_t> positions)
      : data(data), positions(std::move(positions)) {}

  /// An `onnxc_size`. Equal polynomials share their terms.
  Datum operator()(const Size &size);
  /// An array of them.
  Address list(ArrayRef<Size> sizes);
  /// An `onnxc_symbol`.
  Datum symbol(const Size &symbol) const;

  int64_t positionOf(const Size::Atom &symbol) const {
    return positions.lookup(symbol.name);
  }
  int64_t symbolCount() const { return positions.size(); }

private:
  Address termsOf(const Size &size);
  Datum factor(const Size::Atom &atom);

  ConstantData &data;
  llvm::StringMap<int64_t> positions;
  struct Hash {
    size_t operator()(const Size &size) const { return hash_value(size); }
  };
  std::unordered_map<Size, Address, Hash> terms;
};

} // namespace onnxc
