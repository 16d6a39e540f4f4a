// What the verifiers of all dialects share.

#pragma once

#include "lib/Support/Size.h"
#include "mlir/IR/Operation.h"

namespace onnxc {

/// Fails with "should have 2 `what`, not 3".
LogicalResult expectCount(Operation *op, StringRef what, size_t actual,
                          size_t expected);

/// Checks that `size` is one symbol, of those that get their value in a run.
LogicalResult expectSymbol(Operation *op, const Size &size);

/// Where an attribute may stand, and what its value must be. Each dialect has
/// a table of these for the `discardableAttrs` that its .td file declares.
struct AttributeRule {
  StringLiteral name;
  /// Each predicate is followed by its description, for the error message.
  bool (*isAllowedOn)(Operation *);
  StringLiteral allowedOps;
  bool (*isValid)(Attribute);
  StringLiteral validValues;
};

template <typename... Ops>
bool isOp(Operation *op) {
  return isa<Ops...>(op);
}
template <typename Attr>
bool isAttr(Attribute value) {
  return isa<Attr>(value);
}
bool isFunction(Operation *op);
bool isStringArray(Attribute value);

/// Checks an attribute of `op`, or of one of its arguments or results, against
/// the rule of the same name. An attribute with no rule is an error.
LogicalResult verifyAttribute(Operation *op, NamedAttribute attribute,
                              ArrayRef<AttributeRule> rules);

} // namespace onnxc
