#include "lib/Support/Error.h"
#include "passes/Convert/Functions.h"
#include "passes/Convert/Repair.h"
#include "passes/Convert/Steps.h"
#include "passes/Environment.h"
#include "passes/Lower/Walk.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_INLINEANDCONVERT
#include "passes/Passes.h.inc"

/// Whether the EP has a fused op for a standard op, which then wins over a
/// function of the model that has the same name.
static bool prefersFusedOp(onnx::NodeOp node, const Provider &provider) {
  static constexpr std::pair<StringLiteral, bool Provider::*> fused[] = {
      {"Gelu", &Provider::activations},
      {"InstanceNormalization", &Provider::normalization},
      {"LayerNormalization", &Provider::normalization},
      {"RMSNormalization", &Provider::normalization},
  };
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  return schema && !convert::isRetired(*schema) && !node.getOverload() &&
         llvm::any_of(fused, [&](auto entry) {
           return node.getQualifiedName() == entry.first &&
                  provider.*entry.second;
         });
}

namespace {
class Converter {
public:
  Converter(func::FuncOp model, const SymbolTable &functions,
            const Environment &environment, bool lenient)
      : functions(functions), environment(environment),
        walk(
            model, [this](onnx::NodeOp node) { return rewrite(node); },
            lenient) {}

  LogicalResult run() {
    LogicalResult result = walk.run();
    walk.mergeInputDims();
    if (environment.trace)
      for (Trace::RuleRun *record : {&calls, &bodies, &upgrades})
        environment.trace->add(*record);
    return result;
  }

private:
  bool rewrite(onnx::NodeOp node);

  const SymbolTable &functions;
  const Environment &environment;
  lower::Walk walk;
  Trace::RuleRun calls{"functions"}, bodies{"schema-bodies"},
      upgrades{"versions"};
};
} // namespace

/// With conversion off, each op must mean in the function what it does outside.
static void checkSameOpsets(onnx::NodeOp call, func::FuncOp function) {
  auto opset = call->getParentOfType<ModuleOp>()->getAttrOfType<IntegerAttr>(
      onnx::opsetAttr);
  for (Operation *op : tensorOpsIn(function)) {
    auto node = dyn_cast<onnx::NodeOp>(op);
    std::optional<onnx::Schema> inside =
        node ? onnx::Schema::of(node) : std::nullopt;
    if (!opset || !inside || !node.getDomain().empty())
      continue;
    std::optional<onnx::Schema> outside =
        onnx::Schema::find("", node.getOpType(), opset.getInt());
    if (!outside || outside->since() != inside->since())
      invalid("its function has {0} of opset {1}, the model imports opset {2}, "
              "and conversion is off",
              node.getOpType(), node.getVersion(), opset.getInt());
  }
}

bool Converter::rewrite(onnx::NodeOp node) {
  if (node->hasAttr(onnx::customFunctionAttr))
    return false;
  auto function = functions.lookup<func::FuncOp>(node.getCalleeName());
  if (function && !prefersFusedOp(node, environment.provider)) {
    if (!environment.convertsVersions)
      checkSameOpsets(node, function);
    auto defaults = function->getAttrOfType<DictionaryAttr>(onnx::defaultsAttr);
    convert::inlineCall(
        node, function,
        [&](StringRef name) { return defaults ? defaults.get(name) : nullptr; },
        walk);
    ++calls.matches;
    return true;
  }

  convert::repair(node);
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema)
    return false;
  schema->checkStructure(node);
  // The lowerings of the other domains know all their versions.
  if (node.getDomain().empty() && convert::upgradeOnce(node, *schema, walk)) {
    upgrades.matches += !onnx::Schema::of(node).value_or(*schema).next();
    return true;
  }
  if (lower::hasLowering(*schema) || !schema->hasBody())
    return false;

  SmallVector<TensorType> inputs;
  SmallVector<Type> elements;
  for (unsigned position : llvm::seq(node.getNumOperands())) {
    Value input = node.findInput(position);
    inputs.push_back(input ? typeOf(walk.lowered(input)) : nullptr);
    elements.push_back(input ? walk.itemOf(input).kind() : nullptr);
  }
  schema->checkTypes(elements);
  OwningOpRef<func::FuncOp> body = environment.schemaBody(node, inputs);
  convert::inlineCall(
      node, *body,
      [&](StringRef name) {
        return schema->defaultOf(name, node.getContext());
      },
      walk);
  ++bodies.matches;
  return true;
}

namespace {
struct InlineAndConvert : impl::InlineAndConvertBase<InlineAndConvert> {
  explicit InlineAndConvert(const Environment &environment)
      : environment(environment) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable functions(module);
    try {
      convert::checkCalls(module, functions);
    } catch (const Error &error) {
      report(module.getLoc(), error.status) << error.what();
      return signalPassFailure();
    }
    for (auto model : module.getOps<func::FuncOp>())
      if (model.isPublic() &&
          failed(Converter(model, functions, environment, lenient).run()))
        return signalPassFailure();
    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (function.isPrivate())
        function.erase();
    module->removeAttr(onnx::opsetAttr);
  }

  const Environment &environment;
};
} // namespace

std::unique_ptr<Pass> createInlineAndConvert(const Environment &environment) {
  return std::make_unique<InlineAndConvert>(environment);
}

} // namespace onnxc
