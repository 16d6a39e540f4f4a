#include "dialects/Graph/Verify.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

LogicalResult expectCount(Operation *op, StringRef what, size_t actual,
                          size_t expected) {
  if (actual == expected)
    return success();
  return op->emitOpError("should have ")
         << expected << " " << what << ", not " << actual;
}

LogicalResult expectSymbol(Operation *op, const Size &size) {
  if (!size.asSymbol() || !dependsOnData(size))
    return op->emitOpError("should give a value to a symbol such as \"#1\"")
           << ", not to " << formatv("{0}", size).str();
  return success();
}

bool isFunction(Operation *op) { return isa<FunctionOpInterface>(op); }

bool isStringArray(Attribute value) {
  auto array = dyn_cast<ArrayAttr>(value);
  return array && llvm::all_of(array, llvm::IsaPred<StringAttr>);
}

LogicalResult verifyAttribute(Operation *op, NamedAttribute attribute,
                              ArrayRef<AttributeRule> rules) {
  StringRef name = attribute.getName().getValue();
  const AttributeRule *rule = llvm::find_if(
      rules, [&](const AttributeRule &each) { return each.name == name; });
  if (rule == rules.end()) {
    auto declared = llvm::map_to_vector(
        rules, [](const AttributeRule &each) { return StringRef(each.name); });
    return op->emitOpError("has the attribute '")
           << name << "', but its dialect declares only these here: "
           << llvm::join(declared, ", ");
  }
  if (!rule->isAllowedOn(op))
    return op->emitOpError("cannot have '")
           << name << "', which is for " << rule->allowedOps;
  if (!rule->isValid(attribute.getValue()))
    return op->emitOpError("should have ")
           << rule->validValues << " as '" << name << "', not "
           << attribute.getValue();
  return success();
}

} // namespace onnxc
