// The rewrites that keep a node's meaning when its op is redefined.

#pragma once

#include "passes/Lower/Walk.h"

namespace onnxc::convert {

/// A node on its way from one definition of its op to the next.
class Upgrade {
public:
  Upgrade(onnx::NodeOp node, onnx::Schema from, const lower::Walk &walk)
      : node(node), b(node.getLoc(), node), from(from), walk(walk) {}

  /// Removes an attribute. Returns its value, or its old default, or null.
  Attribute take(StringRef name);
  void set(StringRef name, Attribute value);
  /// Fills any gap before it with empty inputs.
  void setInput(unsigned position, Value value);
  /// Makes an attribute that is a number or a list into an input.
  void moveToInput(StringRef name, unsigned position);

  ArrayRef<Size> inputShape(unsigned position) const;
  Type inputType(unsigned position) const;

  /// The elements of an input, of any type, that must be known.
  SmallVector<int64_t> knownIntegers(unsigned position) const;

  Value constant(Attribute numberOrList);
  Value integers(ArrayRef<int64_t> list) {
    return constant(b.getDenseI64ArrayAttr(list));
  }
  /// A node of the newest opset, ahead of this one.
  Value before(StringRef opType, ValueRange inputs,
               ArrayRef<NamedAttribute> attributes = {});
  /// Passes an output through another node, as the first of its inputs.
  void after(unsigned output, StringRef opType, ValueRange moreInputs,
             ArrayRef<NamedAttribute> attributes = {});

  onnx::NodeOp node;
  ImplicitLocOpBuilder b;

private:
  onnx::Schema from;
  const lower::Walk &walk;
};

/// Takes a node to the next definition of its op. False if there is none.
bool upgradeOnce(onnx::NodeOp node, onnx::Schema from, const lower::Walk &walk);

using Step = void (*)(Upgrade &);

/// The rewrite for the definition of an op that this opset introduced. Null if
/// that definition only allows more than the one before it.
Step findStep(StringRef opType, int64_t opset);

} // namespace onnxc::convert
