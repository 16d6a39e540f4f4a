#include "passes/Tuning.h"

#include "dialects/Graph/Ops.h"
#include "lib/Support/Symbols.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

/// A key has the names that the file gives to dimensions.
static Shape declared(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, withDeclaredNames);
}

std::string keyOf(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(), [](Value operand) {
    Value root = rootOf(operand);
    Type stored = TensorType::get(declared(shapeOf(operand)),
                                  typeOf(root).getElementType());
    return (root.getDefiningOp<graph::ConstantOp>() ? "const " : "") +
           describeType(stored);
  });
  TensorType result = typeOf(op->getResult(0));
  std::string key =
      formatv("{0}({1}) -> {2}", op->getName().stripDialect(),
              llvm::join(operands, ", "),
              describeType(TensorType::get(declared(result.getShape()),
                                           result.getElementType())));
  llvm::raw_string_ostream os(key);
  for (NamedAttribute attribute : op->getAttrs()) {
    if (attribute.getNameDialect())
      continue;
    os << ' ' << attribute.getName().getValue() << '=';
    Attribute value = attribute.getValue();
    if (auto integers = dyn_cast<DenseI64ArrayAttr>(value))
      llvm::interleave(integers.asArrayRef(), os, ",");
    else if (auto sizes = dyn_cast<graph::SizesAttr>(value))
      llvm::interleave(declared(sizes.getValue()), os, ",");
    else
      value.print(os, /*elideType=*/true);
  }
  return key;
}

std::string describeDecisions(ArrayRef<Decision> decisions) {
  llvm::MapVector<StringRef, SmallVector<const Decision *>> byKey;
  for (const Decision &decision : decisions)
    byKey[decision.key].push_back(&decision);
  std::string text;
  for (const auto &[key, alike] : byKey) {
    const Decision &first = *alike.front();
    text += formatv("{0}\n", key);
    if (!first.nodes.empty())
      text += formatv("  at '{0}'{1}\n", first.nodes.front(),
                      alike.size() > 1
                          ? formatv(" and {0} more", alike.size() - 1).str()
                          : "");
    for (const std::string &verdict : first.verdicts)
      text += "  " + verdict + "\n";
  }
  return text;
}

} // namespace onnxc
