#include "lib/Support/ByteSize.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace onnxc {

static constexpr StringLiteral bytePrefixes = "KMGT";

std::optional<uint64_t> parseByteSize(StringRef text) {
  text = text.trim();
  StringRef digits =
      text.take_while([](char c) { return llvm::isDigit(c) || c == '.'; });
  double value = 0;
  if (digits.empty() || !llvm::to_float(digits, value))
    return std::nullopt;

  std::string unit = text.drop_front(digits.size()).ltrim().upper();
  if (!unit.empty() && unit != "B") {
    size_t prefix = bytePrefixes.find(unit[0]);
    StringRef rest = StringRef(unit).drop_front();
    if (prefix == StringRef::npos || !llvm::is_contained({"", "B", "IB"}, rest))
      return std::nullopt;
    value *= std::pow(rest == "B" ? 1000 : 1024, prefix + 1);
  }
  if (value >= 0x1p63)
    return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::string formatByteSize(uint64_t bytes) {
  if (bytes < 1024)
    return formatv("{0} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; value >= 1024 && prefix + 1 < bytePrefixes.size(); ++prefix)
    value /= 1024;
  return formatv("{0:F1} {1}iB", value, bytePrefixes[prefix]);
}

} // namespace onnxc
