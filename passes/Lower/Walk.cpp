#include "passes/Lower/Walk.h"

#include "lib/Support/ElementType.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"
#include "passes/Lower/Rounding.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::lower {

static std::string spell(Attribute value) {
  if (auto text = dyn_cast<StringAttr>(value))
    return text.str();
  if (auto number = dyn_cast<IntegerAttr>(value))
    return std::to_string(number.getInt());
  return formatv("{0}", value);
}

static void checkAttributes(onnx::NodeOp node, onnx::Schema schema,
                            const Rule &rule) {
  for (NamedAttribute given : node.getOptions()) {
    StringRef name = given.getName();
    if (given.getValue() == schema.defaultOf(name, node.getContext()))
      continue;
    auto entries = llvm::split(rule.attributes, ' ');
    auto entry = llvm::find_if(entries, [&](StringRef listed) {
      return listed.split('=').first == name || listed == "*";
    });
    StringRef values = entry == entries.end() ? "" : (*entry).split('=').second;
    if (entry == entries.end() ||
        (!values.empty() && !llvm::is_contained(llvm::split(values, '|'),
                                                spell(given.getValue()))))
      unsupported("its attribute {0} = {1} is not implemented", name,
                  spell(given.getValue()));
  }
}

//===--- Values -----------------------------------------------------------===//

Item Walk::itemOf(Value value) const {
  if (Item result = values.lookup(value))
    return result;
  throw InputUnknown();
}

Item Walk::use(Value value, graph::Builder &b) const {
  Item x = itemOf(value).in(b);
  return x.open ? x : Item(dims.simplify(b, x), x.container);
}

Results Walk::outputsOf(Block &block, graph::Builder &b) const {
  Results results;
  for (Value output : block.getTerminator()->getOperands())
    results.push_back(use(output, b));
  return results;
}

graph::Builder Walk::builderAt(Location location) {
  graph::Builder b(location, model.getContext());
  b.setInsertionPointToEnd(current);
  return b;
}

void Walk::bind(Value original, const Item &result) {
  values[original] = result;
  original.setType(typeOf(result));
}

void Walk::refine(Value original, const Item &result) {
  refinements.emplace_back(original, std::exchange(values[original], result));
}

void Walk::forget(Region &region) {
  region.walk([&](Block *block) {
    for (Value argument : block->getArguments())
      values.erase(argument);
    for (Operation &op : *block) {
      firstVersions.erase(&op);
      for (Value result : op.getResults())
        values.erase(result);
    }
  });
}

//===--- Scopes -----------------------------------------------------------===//

Walk::Scope::Scope(Walk &walk, Block &block, Block &destination)
    : walk(walk), block(block), outerDestination(walk.current),
      outerDims(walk.dims), outerRefinements(walk.refinements.size()) {
  if (walk.depth >= maxNesting)
    unsupported("its subgraphs nest more than {0} deep", maxNesting);
  ++walk.depth;
  walk.current = &destination;
}

Walk::Scope::~Scope() {
  addChecks(OpBuilder::atBlockBegin(&block),
            walk.dims.reasons().drop_front(outerDims.reasons().size()));
  walk.dims = std::move(outerDims);
  for (; walk.refinements.size() > outerRefinements;
       walk.refinements.pop_back())
    walk.values[walk.refinements.back().first] = walk.refinements.back().second;
  walk.current = outerDestination;
  --walk.depth;
}

/// The subgraphs of a node that is not lowered are still walked, so that their
/// calls are inlined and their problems listed.
void Walk::visitBodies(onnx::NodeOp node) {
  for (Region &subgraph : node.getSubgraphs()) {
    Block discarded;
    Scope scope(*this, subgraph.front(), discarded);
    visitOps(subgraph.front());
  }
}

//===--- Nodes ------------------------------------------------------------===//

void Walk::attempt(const Subject &subject, function_ref<void()> action) {
  try {
    action();
  } catch (const Error &error) {
    if (!lenient || error.status != Status::Unsupported)
      problems.add({subject, error.status, error.what()});
  } catch (const InputUnknown &) {
    ++unexamined;
  }
}

static std::string nameAt(Location location) {
  return llvm::join(nodeNames(location), ", ");
}

Subject Walk::subjectOf(onnx::NodeOp node) {
  int64_t version =
      firstVersions.try_emplace(node, node.getVersionAttr().getInt())
          .first->second;
  return {node.getLoc(), "node", nameAt(node.getLoc()),
          node.getQualifiedName() + ", opset " + std::to_string(version)};
}

/// Many passes follow a view back to its root, so a long chain ends in a copy.
static Expr withShortViews(graph::Builder &b, Expr x) {
  constexpr int maxViews = 32;
  if (Expr wide = unrounded(b, x)) {
    Expr shortened = withShortViews(b, wide);
    return Value(shortened) == wide ? x
                                    : rounded(b, shortened, x.elementType());
  }
  Value source = x;
  for (int count = 0; count < maxViews; ++count) {
    if (!belongsTo<graph::View>(source.getDefiningOp()))
      return x;
    source = source.getDefiningOp()->getOperand(0);
  }
  return b.map(x.shape(), [&](ArrayRef<Expr> at) { return x.read(at); });
}

void Walk::bindOutputs(Operation *node, const Results &results,
                       graph::Builder &b) {
  // A rank that an input has left open has been probed where it came from.
  bool probes = llvm::none_of(node->getOperands(), [&](Value input) {
    return values.lookup(input).open != nullptr;
  });
  for (auto [output, given] : llvm::zip(node->getResults(), results)) {
    if (!given || isa<NoneType>(output.getType()))
      continue;
    Item result = given.in(b);
    checkRank(result.rank());
    if (result.open && probes)
      result = restrictRank(b, result,
                            usableRanks(node->getNextNode(), output, result));
    Expr tensor = b.withShortSizes(result);
    // A copy would hide which items a container has.
    bind(output,
         result.with(result.container ? tensor : withShortViews(b, tensor)));
  }
}

/// A custom op has no schema. Returns whether the node was replaced instead.
bool Walk::lowerNode(onnx::NodeOp node, std::optional<onnx::Schema> schema) {
  graph::Builder b = builderAt(node.getLoc());
  SmallVector<Item> inputs;
  for (unsigned position : llvm::seq(node.getNumOperands())) {
    Value input = node.findInput(position);
    if (input && !values.contains(input))
      visitBodies(node);
    inputs.push_back(input ? use(input, b) : Item());
  }
  if (schema && broadcastsInputs(node) &&
      llvm::all_of(inputs, [](const Item &x) { return x && !x.open; })) {
    auto aligned = llvm::to_vector_of<Expr>(inputs);
    dims.align(aligned);
    for (auto [input, x] : llvm::zip(inputs, aligned))
      input = input.with(x);
  }
  if (!schema) {
    bindOutputs(node, lowerCustomOp(node, b, strings, inputs), b);
    return false;
  }

  auto wanted = llvm::map_to_vector(
      node.getOutputs(), [](Value output) { return !output.use_empty(); });
  Node n(*schema, node.getOptions(), b, strings, inputs, wanted);
  n.origin = node;
  Results results;
  if (const ControlFlow *control = findControlFlow(*schema)) {
    std::optional<Results> given = (this->*control->visit)(node, n);
    if (!given)
      return true;
    results = *given;
  } else {
    try {
      results = n.lower();
    } catch (const OpenLength &open) {
      const Item *list = llvm::find_if(inputs, [&](const Item &x) {
        return Value(x) == open.list && x.rank() == 1 && !x.dim(0).isStatic();
      });
      if (list == inputs.end())
        throw;
      specializeOnLength(node, node.getOperand(list - inputs.begin()));
      return true;
    } catch (const Error &error) {
      // A size that must be a constant may be one if the names are true.
      if (error.status != Status::Unsupported ||
          !dims.believeNames(inputDims, node.getLoc()))
        throw;
      return true;
    }
    if (llvm::any_of(inputs, [](const Item &x) { return x.open != nullptr; }))
      results.front() = withRankOfInputs(node, results.front(), inputs);
  }

  for (auto [position, isWanted] : llvm::enumerate(wanted))
    if (isWanted && (position >= results.size() || !results[position]))
      unsupported("its output '{0}' is not implemented",
                  schema->outputName(position));
  bindOutputs(node, results, b);
  return false;
}

void Walk::replace(Operation *node, ValueRange outputs) {
  for (OpResult output : node->getResults()) {
    unsigned position = output.getResultNumber();
    if (!output.use_empty() && (position >= outputs.size() ||
                                isa<NoneType>(outputs[position].getType())))
      invalid("its output {0} is used, and is given no value", position);
  }
  for (auto [output, value] : llvm::zip(node->getResults(), outputs))
    output.replaceAllUsesWith(value);
  firstVersions.erase(node);
  node->erase();
}

bool hasLowering(onnx::Schema schema) {
  return findRule(schema).first || Walk::findControlFlow(schema);
}

bool Walk::visitNode(onnx::NodeOp node) {
  if (Value input = findOpenInput(node)) {
    specializeOnRank(node, input);
    return true;
  }
  if (rewrite && rewrite(node))
    return true;
  if (node->hasAttr(onnx::customFunctionAttr))
    return lowerNode(node, std::nullopt);
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema && node.getDomain().empty())
    unsupported("the standard has no such op in this opset");
  if (schema)
    schema->checkStructure(node);
  if (!schema || !hasLowering(*schema)) {
    visitBodies(node);
    unsupported("the op is not implemented{0}",
                schema ? "" : "; --custom-op can bind it to a C function");
  }
  if (node.getDomain().empty() && schema->next())
    invalid("it must be converted to the newest opset first");
  if (const Rule *rule = findRule(*schema).first)
    checkAttributes(node, *schema, *rule);
  return lowerNode(node, schema);
}

bool Walk::visit(Operation *op) {
  bool changed = false;
  graph::Builder b = builderAt(op->getLoc());
  if (auto node = dyn_cast<onnx::NodeOp>(op))
    attempt(subjectOf(node), [&] { changed = visitNode(node); });
  else if (auto copies = dyn_cast<onnx::SpecializeOp>(op))
    attempt({op->getLoc(), "node", nameAt(op->getLoc())},
            [&] { visitSpecialized(copies); });
  else if (isa<graph::RequireOp>(op))
    b.clone(*op);
  else if (auto stored = dyn_cast<onnx::InitializerOp>(op);
           stored && !op->use_empty())
    attempt({op->getLoc(), "initializer", nameAt(op->getLoc())},
            [&] { bind(stored, storedTensor(b, strings, stored.getValue())); });
  return changed;
}

void Walk::visitOps(Block &block) {
  size_t mark = problems.mark();
  for (Operation *op = &block.front();
       op && !(isProbing && problems.hasErrorsSince(mark));) {
    Operation *before = op->getPrevNode(),
              *lastBuilt = current->empty() ? nullptr : &current->back();
    size_t known = dims.reasons().size();
    if (!visit(op))
      op = op->getNextNode();
    else
      op = before ? before->getNextNode() : &block.front();
    for (Operation &built : llvm::make_range(
             lastBuilt ? std::next(lastBuilt->getIterator()) : current->begin(),
             current->end()))
      dims.learnFrom(&built);
    // Some of that has been taken on trust.
    addChecks(builderAt(model.getLoc()), dims.reasons().drop_front(known));
  }
}

} // namespace onnxc::lower
