#include "lib/Import/Import.h"

#include "dialects/Onnx/Schema.h"
#include "lib/Import/ModelFile.h"
#include "lib/Import/Tensor.h"
#include "lib/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <set>

namespace onnxc {

using ::onnx::AttributeProto;
using ::onnx::GraphProto;
using ::onnx::NodeProto;
using ::onnx::TensorProto;
using ::onnx::ValueInfoProto;

static std::string canonicalDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

namespace {

/// Gives the model's inputs their types, as the file and the options say.
class InputTypes {
public:
  InputTypes(const GraphProto &graph, const ImportOptions &options)
      : options(options) {
    for (const ValueInfoProto &input : graph.input())
      for (const auto &dim : input.type().tensor_type().shape().dim())
        declaredNames.insert(dim.dim_param());
  }

  /// Inputs that are not tensors of a known element type stay unknown.
  Type of(const ValueInfoProto &input, MLIRContext *context) {
    inputs.insert(input.name());
    if (input.type().value_case() == ::onnx::TypeProto::VALUE_NOT_SET)
      invalid("input '{0}' has no type", input.name());
    const auto &tensor = input.type().tensor_type();
    const ElementType *element = ElementType::find(tensor.elem_type());
    if (input.type().has_tensor_type() && !element)
      invalid("input '{0}' has the unknown element type {1}", input.name(),
              tensor.elem_type());
    if (!element || !element->get)
      return onnx::UnknownType::get(context);
    return TensorType::get(shapeOf(input), element->get(context));
  }

  /// Refuses options that name nothing in the model.
  void checkOptionsWereUsed() const {
    for (const std::string &name : llvm::make_first_range(options.shapes))
      if (!inputs.contains(name))
        wrongUsage("--shape: the model has no input '{0}'; it has: {1}", name,
                   llvm::join(inputs, ", "));
    for (const std::string &name : llvm::make_first_range(options.dims))
      if (!dims.contains(name))
        wrongUsage("--dim: the model has no dimension '{0}'; it has: {1}", name,
                   dims.empty() ? "none" : llvm::join(dims, ", "));
  }

private:
  Size named(const std::string &name) {
    dims.insert(name);
    auto bounds = options.dims.find(name);
    if (bounds == options.dims.end())
      return Size::symbol(name);
    return Size::symbol(name, bounds->second.first, bounds->second.second);
  }

  /// A dimension with no name or value is its own: `image_0`.
  Size unnamed(StringRef input, size_t axis) {
    std::string name = formatv("{0}_{1}", input, axis);
    while (declaredNames.contains(name))
      name += '_';
    return named(name);
  }

  Shape shapeOf(const ValueInfoProto &input) {
    const auto &tensor = input.type().tensor_type();
    Shape shape;
    if (auto given = options.shapes.find(input.name());
        given != options.shapes.end()) {
      for (const std::string &dim : given->second) {
        int64_t value = 0;
        shape.push_back(llvm::to_integer(dim, value, 10) ? Size(value)
                                                         : named(dim));
      }
    } else if (!tensor.has_shape()) {
      unsupported("input '{0}' has no rank; give it a shape with --shape",
                  input.name());
    } else {
      for (const auto &dim : tensor.shape().dim())
        shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                            ? Size(dim.dim_value())
                        : dim.dim_param().empty() || dim.dim_param() == "?"
                            ? unnamed(input.name(), shape.size())
                            : named(dim.dim_param()));
    }
    if (isAbsurd(shape))
      invalid("input '{0}' has the shape {1}, which is too large", input.name(),
              toString(shape));
    return shape;
  }

  const ImportOptions &options;
  std::set<std::string> declaredNames, dims, inputs;
};

class Importer {
public:
  Importer(MLIRContext &context, StringRef path,
           const std::map<std::string, int64_t> &opsets)
      : b(&context), external(path), opsets(opsets) {}

  void importMain(GraphProto &graph, ModuleOp module,
                  const ImportOptions &options);

  ArrayRef<std::string> externalFiles() const { return external.paths(); }

private:
  SmallVector<Value> importBody(GraphProto &graph);
  void importSubgraph(GraphProto &graph, Region &region);
  void importNode(NodeProto &node);
  Attribute importAttribute(AttributeProto &attribute);
  Attribute importTensor(TensorProto &tensor, StringRef name);

  Location at(StringRef name) { return NameLoc::get(b.getStringAttr(name)); }
  Type unknown() { return b.getType<onnx::UnknownType>(); }

  void define(StringRef name, Value value) {
    if (!scopes.back().try_emplace(name, value).second)
      invalid("the model defines '{0}' twice", name);
  }

  Value lookup(StringRef name, StringRef user) {
    for (const auto &scope : llvm::reverse(scopes))
      if (Value value = scope.lookup(name))
        return value;
    invalid(
        "{0} uses '{1}', which no input, initializer or earlier node defines",
        user, name);
  }

  OpBuilder b;
  ExternalData external;
  const std::map<std::string, int64_t> &opsets;
  SmallVector<llvm::StringMap<Value>> scopes;
  int64_t nodeCount = 0;
};

} // namespace

Attribute Importer::importTensor(TensorProto &proto, StringRef name) {
  try {
    HostTensor tensor = takeTensor(proto, external);
    return storeConstant(tensor.shape, tensor.type->get(b.getContext()),
                         std::move(tensor.bytes));
  } catch (const Error &error) {
    if (error.status == Status::Unsupported)
      return b.getAttr<onnx::UnreadAttr>(error.what());
    invalid("tensor '{0}': {1}", name, error.what());
  }
}

Attribute Importer::importAttribute(AttributeProto &attribute) {
  // The first files did not say which field an attribute uses.
  if (!attribute.has_type())
    attribute.set_type(attribute.has_f()         ? AttributeProto::FLOAT
                       : attribute.has_i()       ? AttributeProto::INT
                       : attribute.has_s()       ? AttributeProto::STRING
                       : attribute.has_t()       ? AttributeProto::TENSOR
                       : attribute.floats_size() ? AttributeProto::FLOATS
                                                 : AttributeProto::INTS);
  if (Attribute plain = onnx::convertPlainAttribute(attribute, b.getContext()))
    return plain;
  if (attribute.type() == AttributeProto::TENSOR)
    return importTensor(*attribute.mutable_t(), attribute.name());
  if (attribute.type() == AttributeProto::GRAPH)
    return b.getAttr<onnx::UnreadAttr>(onnx::subgraphKind);
  return b.getAttr<onnx::UnreadAttr>(
      "of type " + AttributeProto::AttributeType_Name(attribute.type()));
}

void Importer::importNode(NodeProto &node) {
  std::string name = node.name().empty()
                         ? formatv("{0}#{1}", node.op_type(), nodeCount)
                         : node.name();
  ++nodeCount;
  std::string user = formatv("node '{0}'", name);
  std::string domain = canonicalDomain(node.domain());
  auto opset = opsets.find(domain);
  if (opset == opsets.end())
    invalid("{0} is of the domain '{1}', which the model does not import", user,
            domain);

  SmallVector<Value> inputs;
  for (const std::string &input : node.input())
    inputs.push_back(input.empty() ? onnx::AbsentOp::create(b, at(name))
                                   : lookup(input, user));
  SmallVector<Type> outputs;
  for (const std::string &output : node.output())
    outputs.push_back(output.empty() ? b.getNoneType() : unknown());

  NamedAttrList attributes;
  std::map<StringRef, GraphProto *> subgraphs;
  for (AttributeProto &attribute : *node.mutable_attribute()) {
    if (attribute.name().empty() ||
        attributes.set(attribute.name(), importAttribute(attribute)))
      invalid("{0} has an attribute with no name, or '{1}' twice", user,
              attribute.name());
    if (attribute.type() == AttributeProto::GRAPH)
      subgraphs[attribute.name()] = attribute.mutable_g();
  }

  auto op = onnx::NodeOp::create(
      b, at(name), outputs, domain, node.op_type(), opset->second, inputs,
      attributes.getDictionary(b.getContext()), subgraphs.size());
  for (auto [subgraph, region] : llvm::zip(subgraphs, op.getSubgraphs()))
    importSubgraph(*subgraph.second, region);
  for (auto [output, value] : llvm::zip(node.output(), op.getOutputs()))
    if (!output.empty())
      define(output, value);
}

/// Imports all but the inputs, and returns the outputs.
SmallVector<Value> Importer::importBody(GraphProto &graph) {
  auto initialize = [&](StringRef name, Attribute value) {
    define(name, onnx::InitializerOp::create(b, at(name), unknown(), value));
  };
  for (TensorProto &tensor : *graph.mutable_initializer())
    initialize(tensor.name(), importTensor(tensor, tensor.name()));
  for (const auto &sparse : graph.sparse_initializer())
    initialize(sparse.values().name(),
               b.getAttr<onnx::UnreadAttr>("a sparse tensor"));
  for (NodeProto &node : *graph.mutable_node())
    importNode(node);
  return llvm::map_to_vector(graph.output(), [&](const ValueInfoProto &output) {
    return lookup(output.name(), "the graph's output");
  });
}

/// The inputs that no initializer stands in for.
static SmallVector<const ValueInfoProto *> trueInputs(const GraphProto &graph) {
  llvm::StringSet<> initialized;
  for (const TensorProto &tensor : graph.initializer())
    initialized.insert(tensor.name());
  SmallVector<const ValueInfoProto *> inputs;
  for (const ValueInfoProto &input : graph.input())
    if (!initialized.contains(input.name()))
      inputs.push_back(&input);
  return inputs;
}

void Importer::importSubgraph(GraphProto &graph, Region &region) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&region);
  scopes.emplace_back();
  for (const ValueInfoProto *input : trueInputs(graph))
    define(input->name(), block->addArgument(unknown(), at(input->name())));
  SmallVector<Value> outputs = importBody(graph);
  onnx::YieldOp::create(b, region.getLoc(), outputs);
  scopes.pop_back();
}

void Importer::importMain(GraphProto &graph, ModuleOp module,
                          const ImportOptions &options) {
  if (graph.output().empty())
    invalid("the model has no outputs");
  b.setInsertionPointToEnd(module.getBody());
  auto main = func::FuncOp::create(b, b.getUnknownLoc(), "main",
                                   b.getFunctionType({}, {}));
  Block *block = main.addEntryBlock();
  b.setInsertionPointToEnd(block);
  scopes.emplace_back();

  InputTypes types(graph, options);
  SmallVector<const ValueInfoProto *> inputs = trueInputs(graph);
  for (const ValueInfoProto *input : inputs)
    define(input->name(), block->addArgument(types.of(*input, b.getContext()),
                                             at(input->name())));
  types.checkOptionsWereUsed();
  SmallVector<Value> outputs = importBody(graph);
  func::ReturnOp::create(b, b.getUnknownLoc(), outputs);

  main.setType(b.getFunctionType(block->getArgumentTypes(),
                                 ValueRange(outputs).getTypes()));
  for (auto [index, input] : llvm::enumerate(inputs))
    main.setArgAttr(index, graph::nameAttr, b.getStringAttr(input->name()));
  for (auto [index, output] : llvm::enumerate(graph.output())) {
    main.setResultAttr(index, graph::nameAttr, b.getStringAttr(output.name()));
    const ElementType *declared =
        ElementType::find(output.type().tensor_type().elem_type());
    if (declared && declared->get)
      main.setResultAttr(index, onnx::declaredTypeAttr,
                         TypeAttr::get(declared->get(b.getContext())));
  }
}

static std::map<std::string, int64_t>
importOpsets(const ::onnx::ModelProto &model) {
  std::map<std::string, int64_t> opsets;
  if (model.opset_import().empty())
    opsets[""] = 1; // Before IR version 3 there was no other.
  for (const auto &opset : model.opset_import()) {
    std::string domain = canonicalDomain(opset.domain());
    StringRef shown = domain.empty() ? StringRef("ai.onnx") : domain;
    if (opset.version() < 1)
      invalid("the model imports opset {0} of {1}", opset.version(), shown);
    std::optional<int64_t> newest = onnx::Schema::newestOpset(domain);
    if (newest && opset.version() > *newest)
      unsupported("the model imports opset {0} of {1}, and the newest that "
                  "onnxc knows is {2}",
                  opset.version(), shown, *newest);
    opsets[domain] = std::max(opsets[domain], opset.version());
  }
  return opsets;
}

ImportedModel importModel(MLIRContext &context, StringRef path,
                          const ImportOptions &options) {
  context.loadDialect<func::FuncDialect, onnx::OnnxDialect>();
  ::onnx::ModelProto proto = readModelFile(path);
  ImportedModel model{ModuleOp::create(UnknownLoc::get(&context)),
                      importOpsets(proto),
                      {path.str()}};
  Importer importer(context, path, model.opsets);
  importer.importMain(*proto.mutable_graph(), *model.module, options);
  llvm::append_range(model.files, importer.externalFiles());
  return model;
}

} // namespace onnxc
