#include "dialects/Plan/Variant.h"

#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

std::optional<int64_t> Variant::find(StringRef name) const {
  for (const auto &[own, value] : fields)
    if (own == name)
      return value;
  return std::nullopt;
}

SmallVector<int64_t> Variant::values() const {
  return llvm::to_vector_of<int64_t>(llvm::make_second_range(fields));
}

std::string Variant::str() const {
  SmallVector<std::string> parts;
  for (const auto &[name, value] : fields)
    parts.push_back(formatv("{0} = {1}", name, value));
  return parts.empty() ? "" : "(" + llvm::join(parts, ", ") + ")";
}

const Variant &VariantsByCpu::forCpu(StringRef name) const {
  auto own = older.find(name);
  return own == older.end() ? planned : own->second;
}

void VariantsByCpu::print(AsmPrinter &printer) const {
  printer << planned.str();
  for (const auto &[cpu, variant] : older) {
    printer << " for ";
    printer.printString(cpu);
    printer << variant.str();
  }
}

static ParseResult parseVariant(AsmParser &parser, Variant &variant) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::OptionalParen, [&]() -> ParseResult {
        StringRef name;
        int64_t value = 0;
        if (parser.parseKeyword(&name) || parser.parseEqual() ||
            parser.parseInteger(value))
          return failure();
        variant.add(name, value);
        return success();
      });
}

FailureOr<VariantsByCpu> VariantsByCpu::parse(AsmParser &parser) {
  VariantsByCpu variants;
  if (parseVariant(parser, variants.planned))
    return failure();
  while (succeeded(parser.parseOptionalKeyword("for"))) {
    std::string cpu;
    if (parser.parseString(&cpu) || parseVariant(parser, variants.older[cpu]))
      return failure();
  }
  return variants;
}

} // namespace onnxc
