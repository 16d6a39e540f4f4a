#include "lib/Import/Import.h"

#include "dialects/Onnx/Producer.h"
#include "dialects/Onnx/Schema.h"
#include "lib/Import/Dataflow.h"
#include "lib/Import/Duplicates.h"
#include "lib/Import/Identity.h"
#include "lib/Import/InputTypes.h"
#include "lib/Import/ModelFile.h"
#include "lib/Import/SchemaBody.h"
#include "lib/Import/State.h"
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

static std::string shownDomain(const std::string &domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

using Opsets = std::map<std::string, int64_t>;

/// `inherited` holds for the domains that the list leaves out.
template <typename List>
static Opsets importOpsets(MLIRContext &context, const List &list,
                           Opsets inherited) {
  Opsets opsets;
  for (const auto &opset : list) {
    std::string domain = canonicalDomain(opset.domain());
    std::string shown = shownDomain(domain);
    if (opset.version() < 1 && domain.empty())
      invalid("the model imports opset {0} of {1}", opset.version(), shown);
    std::optional<int64_t> newest = onnx::Schema::newestOpset(domain);
    if (newest && opset.version() > *newest)
      unsupported("the model imports opset {0} of {1}, and the newest that "
                  "onnxc knows is {2}",
                  opset.version(), shown, *newest);
    if (opsets.contains(domain) && opsets[domain] != opset.version())
      emitWarning(UnknownLoc::get(&context))
          << "the model imports two opsets of " << shown << "; the last counts";
    // A tool that leaves the version out has as good as imported nothing.
    if (opset.version() >= 1)
      opsets[domain] = opset.version();
  }
  opsets.merge(inherited);
  return opsets;
}

namespace {

class Importer {
public:
  Importer(MLIRContext &context, StringRef path, Opsets opsets,
           const ImportOptions &options)
      : b(&context), external(path), opsets(std::move(opsets)),
        options(options) {}

  void importMain(GraphProto &graph, ModuleOp module);
  /// Refuses a custom op that the model has no node of.
  void checkCustomOpsWereUsed() const;

  OwningOpRef<func::FuncOp> importFunction(::onnx::FunctionProto &proto);

  ArrayRef<std::string> externalFiles() const { return external.paths(); }
  ArrayRef<std::string> boundFiles() const { return filesOfBindings; }

private:
  SmallVector<Value> importBody(GraphProto &graph);
  void importSubgraph(GraphProto &graph, Region &region);
  void importNode(NodeProto &node);
  int64_t opsetOf(const std::string &domain, Location user) const;
  Attribute importAttribute(AttributeProto &attribute);
  template <typename Proto>
  Attribute importTensor(Proto &proto, StringRef name);
  Attribute store(HostValue tensor);
  /// The nodes that make the value of a bound input.
  Value importBound(const HostValue &value, Type type, Location location);
  void bindCustomOp(const NodeProto &node, onnx::NodeOp op);
  void declareDecoderInputs(const GraphProto &decoder, onnx::NodeOp op);
  void declare(const GraphProto &graph);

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
        "{0} uses '{1}', which nothing defines, or which is part of a cycle",
        user, name);
  }

  OpBuilder b;
  ExternalData external;
  std::vector<std::string> filesOfBindings;
  Opsets opsets;
  const ImportOptions &options;
  std::optional<InputTypes> types;
  llvm::StringMap<const ::onnx::TypeProto *> declaredTypes;
  std::set<std::string> seenOps;
  bool inFunction = false;
  SmallVector<llvm::StringMap<Value>> scopes;
  int64_t nodeCount = 0;
};

} // namespace

Attribute Importer::store(HostValue tensor) {
  if (tensor.type->code != ONNXC_STRING)
    return storeConstant(tensor.shape, tensor.type->get(b.getContext()),
                         std::move(tensor.bytes));
  return DenseStringElementsAttr::get(
      RankedTensorType::get(tensor.shape, b.getType<onnx::TextType>()),
      llvm::to_vector_of<StringRef>(tensor.texts));
}

template <typename Proto>
Attribute Importer::importTensor(Proto &proto, StringRef name) {
  try {
    return store(takeTensor(proto, external));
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
  if (attribute.type() == AttributeProto::SPARSE_TENSOR)
    return importTensor(*attribute.mutable_sparse_tensor(), attribute.name());
  if (attribute.type() == AttributeProto::TYPE_PROTO)
    return TypeAttr::get(importItemType(attribute.tp(), b.getContext()));
  if (attribute.type() == AttributeProto::GRAPH)
    return b.getAttr<onnx::UnreadAttr>(onnx::subgraphKind);
  return b.getAttr<onnx::UnreadAttr>(
      "of type " + AttributeProto::AttributeType_Name(attribute.type()));
}

void Importer::bindCustomOp(const NodeProto &node, onnx::NodeOp op) {
  auto function =
      options.customOps.find(*seenOps.insert(op.getQualifiedName()).first);
  if (function == options.customOps.end() || !types)
    return;
  SmallVector<Type> outputs;
  for (const std::string &output : node.output()) {
    const ::onnx::TypeProto *type =
        inFunction ? nullptr : declaredTypes.lookup(output);
    outputs.push_back(type ? types->declared(*type, b.getContext())
                           : b.getNoneType());
  }
  op->setAttr(onnx::customFunctionAttr, b.getStringAttr(function->second));
  op->setAttr(onnx::declaredTypeAttr, b.getTypeArrayAttr(outputs));
}

/// A search makes the first, empty cache of its decoder from these types.
void Importer::declareDecoderInputs(const GraphProto &decoder,
                                    onnx::NodeOp op) {
  op->setAttr(onnx::declaredTypeAttr,
              b.getTypeArrayAttr(llvm::map_to_vector(
                  trueInputs(decoder), [&](const ValueInfoProto *input) {
                    return types->declared(input->type(), b.getContext());
                  })));
}

void Importer::checkCustomOpsWereUsed() const {
  for (const std::string &name : llvm::make_first_range(options.customOps))
    if (!seenOps.contains(name))
      wrongUsage("--custom-op: the model has no op '{0}'; it has: {1}", name,
                 llvm::join(seenOps, ", "));
}

void Importer::declare(const GraphProto &graph) {
  for (const auto *list : {&graph.value_info(), &graph.output()})
    for (const ValueInfoProto &value : *list)
      if (value.has_type())
        declaredTypes[value.name()] = &value.type();
}

int64_t Importer::opsetOf(const std::string &domain, Location user) const {
  if (auto imported = opsets.find(domain); imported != opsets.end())
    return imported->second;
  emitWarning(user) << "the model does not import the domain '"
                    << shownDomain(domain) << "'; its newest opset is used";
  return onnx::Schema::newestOpset(domain).value_or(1);
}

void Importer::importNode(NodeProto &node) {
  std::string name = node.name().empty()
                         ? formatv("{0}#{1}", node.op_type(), nodeCount)
                         : node.name();
  ++nodeCount;
  std::string user = formatv("node '{0}'", name);
  if (node.domain() == "com.microsoft.nchwc")
    unsupported("ONNX Runtime has reordered this model's weights for one CPU, "
                "and the file does not say how ({0} is of {1}); compile the "
                "original, or optimize it with ORT_ENABLE_EXTENDED",
                user, node.domain());
  std::string domain = canonicalDomain(node.domain());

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
      b, at(name), outputs, domain, node.op_type(), opsetOf(domain, at(name)),
      inputs, attributes.getDictionary(b.getContext()),
      node.overload().empty() ? nullptr : b.getStringAttr(node.overload()),
      subgraphs.size());
  bindCustomOp(node, op);
  if (subgraphs.contains("decoder") && types)
    declareDecoderInputs(*subgraphs["decoder"], op);
  for (auto [subgraph, region] : llvm::zip(subgraphs, op.getSubgraphs()))
    importSubgraph(*subgraph.second, region);
  for (auto [output, value] : llvm::zip(node.output(), op.getOutputs()))
    if (!output.empty())
      define(output, value);
}

/// Imports all but the inputs, and returns the outputs.
SmallVector<Value> Importer::importBody(GraphProto &graph) {
  dropRedefinedConstants(graph, *b.getContext());
  auto initialize = [&](StringRef name, Attribute value) {
    define(name, onnx::InitializerOp::create(b, at(name), unknown(), value));
  };
  for (TensorProto &tensor : *graph.mutable_initializer())
    initialize(tensor.name(), importTensor(tensor, tensor.name()));
  for (auto &sparse : *graph.mutable_sparse_initializer())
    initialize(sparse.values().name(),
               importTensor(sparse, sparse.values().name()));
  declare(graph);
  for (int position : dataflowOrder(graph.node()))
    importNode(*graph.mutable_node(position));
  return llvm::map_to_vector(graph.output(), [&](const ValueInfoProto &output) {
    return lookup(output.name(), "the graph's output");
  });
}

void Importer::importSubgraph(GraphProto &graph, Region &region) {
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&region);
  scopes.emplace_back();
  // A Loop's body may want its counter and its condition as lists of one.
  for (const ValueInfoProto *input : trueInputs(graph)) {
    bool isList = input->type().tensor_type().shape().dim_size() == 1;
    define(input->name(),
           block->addArgument(isList ? TensorType::get(Size(1), b.getI64Type())
                                     : unknown(),
                              at(input->name())));
  }
  SmallVector<Value> outputs = importBody(graph);
  onnx::YieldOp::create(b, region.getLoc(), outputs);
  scopes.pop_back();
}

Value Importer::importBound(const HostValue &value, Type type,
                            Location location) {
  auto container = dyn_cast<graph::ContainerType>(type);
  Type element = innermostElement(type);
  if (value.kind != (container ? static_cast<int32_t>(container.getKind())
                               : ONNXC_TENSOR) ||
      (!container && value.type != ElementType::find(element)))
    invalid("--bind: a file does not hold the {0} of its input",
            describeType(type));
  if (!container)
    return onnx::InitializerOp::create(b, location, unknown(), store(value));
  if (value.kind == ONNXC_MAP)
    unsupported("--bind: binding a map is not implemented");

  auto items = llvm::map_to_vector(value.items, [&](const HostValue &item) {
    return importBound(item, container.getItem(), location);
  });
  StringRef op = value.kind == ONNXC_OPTIONAL ? "Optional"
                 : items.empty()              ? "SequenceEmpty"
                                              : "SequenceConstruct";
  NamedAttrList attributes;
  if (op == "Optional")
    attributes.set("type", TypeAttr::get(container.getItem()));
  else if (items.empty())
    attributes.set("dtype",
                   b.getI64IntegerAttr(ElementType::find(element)->code));
  return onnx::NodeOp::create(b, location, unknown(), "", op,
                              onnx::Schema::newestOpset("").value_or(0), items,
                              attributes.getDictionary(b.getContext()),
                              /*overload=*/nullptr, /*subgraphsCount=*/0)
      .getResult(0);
}

void Importer::importMain(GraphProto &graph, ModuleOp module) {
  if (graph.output().empty())
    invalid("the model has no outputs");
  b.setInsertionPointToEnd(module.getBody());
  auto main = func::FuncOp::create(b, b.getUnknownLoc(), "main",
                                   b.getFunctionType({}, {}));
  Block *block = main.addEntryBlock();
  b.setInsertionPointToEnd(block);
  scopes.emplace_back();

  InputTypes &given = types.emplace(graph, options);
  llvm::StringSet<> listed;
  for (const ValueInfoProto &input : graph.input())
    if (options.keepsInitializedInputs ||
        llvm::is_contained(options.keptInputs, input.name()) ||
        given.boundValue(input.name()))
      listed.insert(input.name());
  auto &stored = *graph.mutable_initializer();
  stored.erase(std::remove_if(stored.begin(), stored.end(),
                              [&](const TensorProto &tensor) {
                                return listed.contains(tensor.name());
                              }),
               stored.end());

  SmallVector<DictionaryAttr> inputs;
  for (const ValueInfoProto *input : trueInputs(graph)) {
    const std::string &name = input->name();
    if (const HostValue *bound = given.boundValue(name)) {
      llvm::append_range(filesOfBindings, bound->files);
      define(name,
             importBound(*bound, importItemType(input->type(), b.getContext()),
                         at(name)));
      continue;
    }
    auto [type, container] = given.of(*input, b.getContext());
    define(name, block->addArgument(type, at(name)));
    NamedAttrList attributes;
    attributes.set(graph::nameAttr, b.getStringAttr(name));
    if (container)
      attributes.set(graph::containerAttr, TypeAttr::get(container));
    inputs.push_back(attributes.getDictionary(b.getContext()));
  }
  given.checkOptionsWereUsed();

  SmallVector<Value> outputs = importBody(graph);
  func::ReturnOp::create(b, b.getUnknownLoc(), outputs);

  main.setType(b.getFunctionType(block->getArgumentTypes(),
                                 ValueRange(outputs).getTypes()));
  main.setAllArgAttrs(inputs);
  main.setAllResultAttrs(
      llvm::map_to_vector(graph.output(), [&](const ValueInfoProto &output) {
        NamedAttrList attributes;
        attributes.set(graph::nameAttr, b.getStringAttr(output.name()));
        if (const ElementType *declared =
                ElementType::find(output.type().tensor_type().elem_type()))
          attributes.set(onnx::declaredTypeAttr,
                         TypeAttr::get(declared->get(b.getContext())));
        return attributes.getDictionary(b.getContext());
      }));
  if (options.keepsState())
    markState(main, options);
}

OwningOpRef<func::FuncOp>
Importer::importFunction(::onnx::FunctionProto &proto) {
  std::string name = onnx::functionName(canonicalDomain(proto.domain()),
                                        proto.name(), proto.overload());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(at(name), name, b.getFunctionType({}, {}));
  function->setPrivate();
  llvm::SaveAndRestore own(
      opsets, importOpsets(*b.getContext(), proto.opset_import(), opsets));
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
  for (int position : dataflowOrder(proto.node()))
    importNode(*proto.mutable_node(position));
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
  Opsets implied{{"", onnx::Schema::newestOpset("").value_or(0)},
                 {onnx::subgraphDomain.str(), 1}};
  return Importer(*node.getContext(), "", implied, ImportOptions())
      .importFunction(proto);
}

ImportedModel importModel(MLIRContext &context, StringRef path,
                          const ImportOptions &given) {
  context.loadDialect<func::FuncDialect, onnx::OnnxDialect>();
  ::onnx::ModelProto proto = readModelFile(path);
  uint64_t identity = given.keepsState() ? identifyModel(proto, path) : 0;
  ImportOptions options = given;
  if (options.keepsState())
    prepareState(*proto.mutable_graph(), options);
  exposeTensors(*proto.mutable_graph(), options.exposed);
  // Before IR version 3 there was only the first opset, and no list.
  Opsets implied = proto.opset_import().empty() ? Opsets{{"", 1}} : Opsets();
  ImportedModel model{ModuleOp::create(UnknownLoc::get(&context)),
                      importOpsets(context, proto.opset_import(), implied),
                      {path.str()}};
  if (model.opsets.contains(""))
    (*model.module)
        ->setAttr(onnx::opsetAttr,
                  Builder(&context).getI64IntegerAttr(model.opsets[""]));
  onnx::noteProducer(*model.module, proto.producer_name());
  Importer importer(context, path, model.opsets, options);
  importer.importMain(*proto.mutable_graph(), *model.module);
  dropRedefinedFunctions(proto, context);
  llvm::StringSet<> functions;
  for (::onnx::FunctionProto &function : *proto.mutable_functions()) {
    func::FuncOp imported = importer.importFunction(function).release();
    model.module->push_back(imported);
    if (!functions.insert(imported.getName()).second)
      invalid("the model defines the function '{0}' twice", function.name());
  }
  importer.checkCustomOpsWereUsed();
  model.identity = identity;
  model.statePairs = options.state;
  llvm::append_range(model.files, importer.externalFiles());
  llvm::append_range(model.files, importer.boundFiles());
  model.metadata = metadataOf(proto);
  return model;
}

} // namespace onnxc
