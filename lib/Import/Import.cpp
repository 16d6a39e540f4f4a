#include "lib/Import/Import.h"

#include "dialects/Onnx/Schema.h"
#include "lib/Import/InputTypes.h"
#include "lib/Import/ModelFile.h"
#include "lib/Import/SchemaBody.h"
#include "lib/Import/Tensor.h"
#include "lib/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc {

using ::onnx::AttributeProto;
using ::onnx::GraphProto;
using ::onnx::NodeProto;
using ::onnx::TensorProto;
using ::onnx::ValueInfoProto;

static std::string canonicalDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

using Opsets = std::map<std::string, int64_t>;

/// `inherited` holds for the domains that the list leaves out.
template <typename List>
static Opsets importOpsets(const List &list, Opsets inherited) {
  Opsets opsets;
  for (const auto &opset : list) {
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
  opsets.merge(inherited);
  return opsets;
}

namespace {

class Importer {
public:
  Importer(MLIRContext &context, StringRef path, Opsets opsets)
      : b(&context), external(path), opsets(std::move(opsets)) {}

  void importMain(GraphProto &graph, ModuleOp module,
                  const ImportOptions &options);

  OwningOpRef<func::FuncOp> importFunction(::onnx::FunctionProto &proto);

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
  Opsets opsets;
  bool inFunction = false;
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
  if (!attribute.ref_attr_name().empty()) {
    if (!inFunction)
      invalid("the attribute '{0}' refers to one of a function, and is in none",
              attribute.name());
    return b.getAttr<onnx::ReferenceAttr>(attribute.ref_attr_name());
  }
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
    if (attribute.type() == AttributeProto::GRAPH &&
        attribute.ref_attr_name().empty())
      subgraphs[attribute.name()] = attribute.mutable_g();
  }

  auto op = onnx::NodeOp::create(
      b, at(name), outputs, domain, node.op_type(), opset->second, inputs,
      attributes.getDictionary(b.getContext()),
      node.overload().empty() ? nullptr : b.getStringAttr(node.overload()),
      subgraphs.size());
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
  llvm::StringSet<> listed;
  for (const ValueInfoProto &input : graph.input())
    if (options.keepsInitializedInputs || types.boundValue(input.name()))
      listed.insert(input.name());
  auto &stored = *graph.mutable_initializer();
  stored.erase(std::remove_if(stored.begin(), stored.end(),
                              [&](const TensorProto &tensor) {
                                return listed.contains(tensor.name());
                              }),
               stored.end());

  SmallVector<const ValueInfoProto *> inputs;
  for (const ValueInfoProto *input : trueInputs(graph)) {
    const std::string &name = input->name();
    if (const HostTensor *bound = types.boundValue(name)) {
      Attribute value = storeConstant(
          bound->shape, bound->type->get(b.getContext()), bound->bytes);
      define(name, onnx::InitializerOp::create(b, at(name), unknown(), value));
    } else {
      define(name,
             block->addArgument(types.of(*input, b.getContext()), at(name)));
      inputs.push_back(input);
    }
  }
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

OwningOpRef<func::FuncOp>
Importer::importFunction(::onnx::FunctionProto &proto) {
  std::string name = onnx::functionName(canonicalDomain(proto.domain()),
                                        proto.name(), proto.overload());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(at(name), name, b.getFunctionType({}, {}));
  function->setPrivate();
  llvm::SaveAndRestore own(opsets, importOpsets(proto.opset_import(), opsets));
  llvm::SaveAndRestore inside(inFunction, true);
  llvm::SaveAndRestore numbering(nodeCount, int64_t{0});
  scopes.assign(1, {});

  NamedAttrList defaults;
  for (AttributeProto &attribute : *proto.mutable_attribute_proto())
    if (!attribute.name().empty())
      defaults.set(attribute.name(), importAttribute(attribute));
  (*function)->setAttr(onnx::defaultsAttr,
                       defaults.getDictionary(b.getContext()));

  Block *block = function->addEntryBlock();
  b.setInsertionPointToEnd(block);
  for (const std::string &input : proto.input())
    define(input, block->addArgument(unknown(), at(input)));
  for (NodeProto &node : *proto.mutable_node())
    importNode(node);
  auto outputs =
      llvm::map_to_vector(proto.output(), [&](const std::string &output) {
        return lookup(output, "function '" + proto.name() + "'");
      });
  func::ReturnOp::create(b, function->getLoc(), outputs);
  function->setType(b.getFunctionType(block->getArgumentTypes(),
                                      ValueRange(outputs).getTypes()));
  return function;
}

OwningOpRef<func::FuncOp> importSchemaBody(onnx::NodeOp node,
                                           ArrayRef<TensorType> inputs) {
  ::onnx::FunctionProto proto = buildSchemaBody(node, inputs);
  return Importer(*node.getContext(), "", {}).importFunction(proto);
}

ImportedModel importModel(MLIRContext &context, StringRef path,
                          const ImportOptions &options) {
  context.loadDialect<func::FuncDialect, onnx::OnnxDialect>();
  ::onnx::ModelProto proto = readModelFile(path);
  // Before IR version 3 there was only the first opset, and no list.
  Opsets implied = proto.opset_import().empty() ? Opsets{{"", 1}} : Opsets();
  ImportedModel model{ModuleOp::create(UnknownLoc::get(&context)),
                      importOpsets(proto.opset_import(), implied),
                      {path.str()}};
  if (model.opsets.contains(""))
    (*model.module)
        ->setAttr(onnx::opsetAttr,
                  Builder(&context).getI64IntegerAttr(model.opsets[""]));
  Importer importer(context, path, model.opsets);
  importer.importMain(*proto.mutable_graph(), *model.module, options);
  llvm::StringSet<> functions;
  for (::onnx::FunctionProto &function : *proto.mutable_functions()) {
    func::FuncOp imported = importer.importFunction(function).release();
    model.module->push_back(imported);
    if (!functions.insert(imported.getName()).second)
      invalid("the model defines the function '{0}' twice", function.name());
  }
  llvm::append_range(model.files, importer.externalFiles());
  llvm::append_range(model.files, llvm::make_second_range(options.bindings));
  return model;
}

} // namespace onnxc
