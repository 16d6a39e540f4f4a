#include "lib/Import/SchemaBody.h"

#include "dialects/Onnx/Schema.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

namespace onnxc {

/// Stands for a subgraph, which the inliner puts in its place.
static ::onnx::GraphProto standIn(const std::string &attribute) {
  ::onnx::GraphProto graph;
  graph.add_input()->set_name("argument");
  graph.add_output()->set_name("result");
  ::onnx::NodeProto *node = graph.add_node();
  node->set_domain(onnx::subgraphDomain.str());
  node->set_op_type(attribute);
  node->add_input("argument");
  node->add_output("result");
  return graph;
}

static ::onnx::AttributeProto toProto(NamedAttribute attribute) {
  using ::onnx::MakeAttribute;
  std::string name = attribute.getName().str();
  Attribute value = attribute.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return MakeAttribute(name, integer.getInt());
  if (auto real = dyn_cast<FloatAttr>(value))
    return MakeAttribute(name, static_cast<float>(real.getValueAsDouble()));
  if (auto text = dyn_cast<StringAttr>(value))
    return MakeAttribute(name, text.str());
  if (auto integers = dyn_cast<DenseI64ArrayAttr>(value))
    return MakeAttribute(name, integers.asArrayRef().vec());
  if (auto reals = dyn_cast<DenseF32ArrayAttr>(value))
    return MakeAttribute(name, reals.asArrayRef().vec());
  if (value == onnx::UnreadAttr::get(value.getContext(), onnx::subgraphKind))
    return MakeAttribute(name, standIn(name));
  unsupported("its attribute '{0}' is not implemented", name);
}

static ::onnx::TypeProto toProto(TensorType type) {
  ::onnx::TypeProto proto;
  if (!type)
    return proto;
  auto *tensor = proto.mutable_tensor_type();
  tensor->set_elem_type(ElementType::find(type.getElementType())->code);
  auto *shape = tensor->mutable_shape();
  for (const Size &size : type.getShape())
    if (auto *dim = shape->add_dim(); size.isStatic())
      dim->set_dim_value(size.constantTerm());
  return proto;
}

::onnx::FunctionProto buildSchemaBody(onnx::NodeOp node,
                                      ArrayRef<TensorType> inputs) {
  const ::onnx::OpSchema &schema = onnx::Schema::of(node).value().definition();
  if (schema.HasFunction())
    return *schema.GetFunction(schema.function_opset_versions().back());

  ::onnx::NodeProto proto;
  std::vector<::onnx::TypeProto> types;
  for (TensorType type : inputs) {
    proto.add_input(type ? "given" : "");
    types.push_back(toProto(type));
  }
  for (Type type : node.getResultTypes())
    proto.add_output(isa<NoneType>(type) ? "" : "wanted");
  for (NamedAttribute attribute : node.getOptions())
    *proto.add_attribute() = toProto(attribute);

  ::onnx::FunctionProto body;
  std::string reason;
  try {
    if (schema.BuildContextDependentFunction(
            ::onnx::FunctionBodyBuildContextImpl(proto, types), body,
            schema.context_dependent_function_opset_versions().back())) {
      // The body lists outputs that it computes only for a node that has them.
      for (auto [position, name] : llvm::enumerate(*body.mutable_output()))
        if (position >= node.getNumResults() ||
            isa<NoneType>(node.getType(position)))
          name = body.input(0);
      return body;
    }
  } catch (const std::exception &error) {
    reason = formatv(" ({0})", error.what());
  }
  invalid("the standard does not define it for these inputs and attributes{0}",
          reason);
}

} // namespace onnxc
