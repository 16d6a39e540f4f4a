// What libonnx knows about an op, in the terms of the IR.

#pragma once

#include "dialects/Onnx/Ops.h"

namespace onnx {
class AttributeProto;
class OpSchema;
} // namespace onnx

namespace onnxc::onnx {

/// The definition of one op in one opset.
class Schema {
public:
  /// The definition in force at `version`, if the op exists there.
  static std::optional<Schema> find(StringRef domain, StringRef opType,
                                    int64_t version);
  static std::optional<Schema> of(NodeOp node);
  /// The newest definition of each op.
  static std::vector<Schema> all();

  /// The newest opset of a domain; none for a domain that libonnx lacks.
  static std::optional<int64_t> newestOpset(StringRef domain);

  StringRef domain() const;
  StringRef name() const;
  /// The opset that introduced this definition.
  int64_t since() const;
  /// The definition that replaced this one, if any has.
  std::optional<Schema> next() const;

  /// Whether the standard defines the op by a function of others.
  bool hasBody() const;
  bool isDeprecated() const;
  const ::onnx::OpSchema &definition() const { return *schema; }

  StringRef inputName(size_t position) const;
  StringRef outputName(size_t position) const;
  /// Whether this input and this output must have the same type.
  bool shareType(size_t input, size_t output) const;

  /// The default of an attribute; null if it has none.
  Attribute defaultOf(StringRef name, MLIRContext *context) const;

  /// The defaults here of the attributes that have another in `later`.
  SmallVector<NamedAttribute> defaultsChangedIn(Schema later,
                                                MLIRContext *context) const;

  /// Throws unless the node has the inputs, outputs and attributes defined.
  void checkStructure(NodeOp node) const;
  /// Throws unless the op takes inputs of these types; null ones are skipped.
  /// Each is an element type or a container.
  void checkTypes(ArrayRef<Type> types) const;

private:
  explicit Schema(const ::onnx::OpSchema *schema) : schema(schema) {}

  const ::onnx::OpSchema *schema;
};

const std::vector<::onnx::OpSchema> &extensionSchemas();

/// A number, a string or a list of them; null for any other kind.
Attribute convertPlainAttribute(const ::onnx::AttributeProto &proto,
                                MLIRContext *context);

} // namespace onnxc::onnx
