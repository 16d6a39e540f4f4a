// The part of the walk that deals with ranks which are known only in a run.
//
// A node that needs the rank of an input is copied for each rank that the input
// can have, and a run takes one copy. Most of those ranks are usually invalid a
// few nodes later. So where such a value is made, the walk first probes the
// nodes that follow with each rank, and often is left with one.

#include "lib/Support/Symbols.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"
#include "passes/Lower/Walk.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc::lower {

//===--- Nodes that need no rank ------------------------------------------===//

bool broadcastsInputs(onnx::NodeOp node) {
  return node.getDomain().empty() && node.getVersion() >= 8 &&
         llvm::is_contained<StringRef>({"Add",       "And",
                                        "BitShift",  "BitwiseAnd",
                                        "BitwiseOr", "BitwiseXor",
                                        "Div",       "Equal",
                                        "Greater",   "GreaterOrEqual",
                                        "Less",      "LessOrEqual",
                                        "Max",       "Mean",
                                        "Min",       "Mod",
                                        "Mul",       "Or",
                                        "Pow",       "Sub",
                                        "Sum",       "Where",
                                        "Xor"},
                                       node.getOpType());
}

/// Whether the result has the shape of the first input, whatever its rank.
static bool mapsElements(onnx::NodeOp node) {
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  const Family *family = schema ? findRule(*schema).second : nullptr;
  return node.getDomain().empty() &&
         (((family == &pointwiseOps || family == &castOps) &&
           node.getNumOperands() == 1) ||
          llvm::is_contained<StringRef>({"CastLike", "Clip", "Identity"},
                                        node.getOpType()));
}

Value Walk::findOpenInput(onnx::NodeOp node) const {
  auto open = llvm::find_if(node.getInputs(), [&](Value input) {
    return values.lookup(input).open != nullptr;
  });
  if (open == node.getInputs().end())
    return {};
  bool needsNoRank =
      broadcastsInputs(node) || mapsElements(node) ||
      llvm::is_contained({"If", "Loop"}, node.getQualifiedName());
  return needsNoRank && !node->hasAttr(onnx::customFunctionAttr) ? Value()
                                                                 : *open;
}

Item Walk::withRankOfInputs(onnx::NodeOp node, Item result,
                            ArrayRef<Item> inputs) {
  if (broadcastsInputs(node))
    return broadcastRanks(result, inputs);
  if (mapsElements(node))
    result.open = inputs.front().open;
  return result;
}

//===--- Copies of a node -------------------------------------------------===//

void Walk::specializeOnRank(onnx::NodeOp node, Value input) {
  // Each copy is copied again for the next input of this kind.
  constexpr size_t maxCopies = 1000;
  size_t copies = 1;
  DenseSet<Value> seen;
  for (Value each : node.getInputs())
    if (Item x = values.lookup(each); x.open && seen.insert(each).second)
      if (copies *= ranksOf(x).size(); copies > maxCopies)
        unsupported("too many of its inputs have an unknown rank; --shape "
                    "gives an input of the model one");
  specialize(node, input, /*byLength=*/false, ranksOf(values.lookup(input)));
}

void Walk::specializeOnLength(onnx::NodeOp node, Value list) {
  // A list has an entry or two for each axis, or one for each output.
  Item first = values.lookup(node.getOperand(0));
  int64_t longest = std::max<int64_t>(
      {maxOpenRank, first ? 2 * first.rank() : 0, node.getNumResults()});
  auto [lo, hi] = itemOf(list).dim(0).bounds();
  if (lo > static_cast<double>(longest))
    unsupported("a list that decides a shape has over {0} entries", longest);
  specialize(
      node, list, /*byLength=*/true,
      axesBetween(static_cast<int64_t>(std::max(lo, 0.0)),
                  static_cast<int64_t>(std::min<double>(hi, longest)) + 1));
}

void Walk::specialize(onnx::NodeOp node, Value input, bool byLength,
                      ArrayRef<int64_t> cases) {
  auto used = llvm::filter_to_vector(
      node.getOutputs(), [](Value output) { return !output.use_empty(); });
  ImplicitLocOpBuilder b(node.getLoc(), node);
  auto op = onnx::SpecializeOp::create(
      b, llvm::map_to_vector(used, [](Value x) { return x.getType(); }), input,
      byLength, cases, cases.size());
  for (Region &region : op.getCopies()) {
    IRMapping copies;
    copies.map(input, b.createBlock(&region, {}, input.getType(), b.getLoc())
                          ->getArgument(0));
    int64_t version = firstVersions.lookup(node);
    firstVersions[b.clone(*node, copies)] = version;
    onnx::YieldOp::create(b, llvm::map_to_vector(used, [&](Value output) {
                            return copies.lookup(output);
                          }));
  }
  for (auto [output, result] : llvm::zip(used, op.getOutputs()))
    output.replaceAllUsesWith(result);
  replace(node, {});
}

void Walk::visitSpecialized(onnx::SpecializeOp op) {
  graph::Builder b = builderAt(op.getLoc());
  Item input = use(op.getInput(), b);
  Size selector = op.getByLength() ? product(input.shape()) : rankOf(input);
  auto inputFor = [&](graph::Builder &there, int64_t value) {
    Item x = input.in(there);
    return op.getByLength() ? x.reshape(Size(value)) : withRank(x, value);
  };

  // The cases that are valid, and the problem of one that is not.
  SmallVector<std::pair<int64_t, std::unique_ptr<Arm>>> arms;
  SmallVector<std::pair<Region *, std::string>> failing;
  std::optional<Problem> problem;
  for (auto [value, region] : llvm::zip(op.getCases(), op.getCopies())) {
    if (op.getByLength() ? provedDifferent(selector, value)
                         : !llvm::is_contained(ranksOf(input), value))
      continue;
    size_t mark = problems.mark();
    std::unique_ptr<Arm> arm =
        lowerArm(region.front(), {Status::Invalid, Status::Unsupported},
                 [&](graph::Builder &there) {
                   bind(region.getArgument(0), inputFor(there, value));
                   if (op.getByLength() && selector.asSymbol())
                     dims.assume(selector, value);
                 });
    if (!arm)
      throw InputUnknown();
    if (arm->failure.empty()) {
      arms.emplace_back(value, std::move(arm));
      continue;
    }
    for (const Problem &error : problems.errorsSince(mark))
      if (!problem || error.status > problem->status)
        problem = error;
    problems.dropSince(mark);
    failing.emplace_back(&region, arm->failure);
  }
  if (arms.empty() && !problem)
    invalid("it cannot take an input of shape {0}", toString(input.shape()));
  if (arms.empty()) {
    problems.add(*problem);
    return;
  }
  for (auto &[region, why] : failing)
    markFailing(*region, why);

  Size matches;
  for (int64_t value : llvm::make_first_range(arms))
    matches += isEqual(selector, value);
  b.require(selector, Relation::Equal, choose(matches, selector, -1),
            op.getByLength() ? "it cannot take a list of {0} entries"
                             : "it cannot take an input of rank {0}");
  if (arms.size() == 1)
    refine(op.getInput(), inputFor(b, arms.front().first));

  std::unique_ptr<Arm> rest = arms.pop_back_val().second;
  for (auto &[value, arm] : llvm::reverse(arms)) {
    std::unique_ptr<Arm> both(new Arm{{}, {}, dims});
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&both->code.body);
    Expr applies =
        b.filled(TensorType::get({}, b.getI1Type()), isEqual(selector, value));
    both->results = joinArms(b, applies, *arm, *rest);
    rest = std::move(both);
  }
  bindOutputs(op, inlineArm(b, *rest), b);
}

//===--- Probing ----------------------------------------------------------===//

std::string Walk::probe(Operation *next, ValueRange probed,
                        ArrayRef<Item> items) {
  constexpr int64_t maxProbedOps = 256;
  if (next->hasTrait<OpTrait::IsTerminator>())
    return "";
  // The copies stand in the model for a moment, as rewrites look around them.
  ImplicitLocOpBuilder b(next->getLoc(), next);
  auto holder = onnx::SpecializeOp::create(b, TypeRange(), probed.front(),
                                           false, int64_t{0}, 1);
  Block *block = b.createBlock(&holder.getCopies().front());
  IRMapping copies;
  for (auto [value, item] : llvm::zip(probed, items)) {
    if (isa<NoneType>(value.getType()))
      continue;
    copies.map(value, block->addArgument(value.getType(), value.getLoc()));
    bind(block->getArguments().back(), item);
  }
  for (int64_t count = 0; !next->hasTrait<OpTrait::IsTerminator>();
       next = next->getNextNode()) {
    next->walk([&](Operation *) { ++count; });
    if (count > maxProbedOps)
      break;
    b.clone(*next, copies);
  }
  // An output that has no user is not lowered.
  SmallVector<Value> outputs;
  for (Operation &op : *block)
    for (Value output : op.getResults())
      if (isa<onnx::NodeOp>(op) && op.getNumResults() == 1)
        outputs.push_back(output);
  onnx::YieldOp::create(b, outputs);

  size_t mark = problems.mark();
  Block discarded;
  {
    llvm::SaveAndRestore probing(isProbing, true);
    llvm::SaveAndRestore count(unexamined);
    Scope scope(*this, *block, discarded);
    visitOps(*block);
  }
  SmallVector<Problem> errors = problems.errorsSince(mark);
  problems.dropSince(mark);
  forget(holder.getCopies().front());
  holder.erase();
  return errors.empty() ? "" : errors.front().str();
}

SmallVector<int64_t> Walk::usableRanks(Operation *next, Value value,
                                       const Item &x) {
  if (isProbing)
    return ranksOf(x);
  SmallVector<int64_t> usable =
      llvm::filter_to_vector(ranksOf(x), [&](int64_t rank) {
        Block discarded;
        graph::Builder b(value.getLoc(), value.getContext());
        b.setInsertionPointToEnd(&discarded);
        return probe(next, value, Item(withRank(x.in(b), rank))).empty();
      });
  return usable.empty() ? ranksOf(x) : usable;
}

/// If only one rank is usable, the input is as if the file had given that.
void Walk::narrowInputRank(BlockArgument input) {
  graph::Builder b = builderAt(input.getLoc());
  Item x = itemOf(input).in(b);
  SmallVector<int64_t> ranks = usableRanks(&model.front().front(), input, x);
  // A walk with no rewrite is the last, and has built with the handle.
  if (ranks.size() > 1 || !rewrite) {
    values[input] = restrictRank(b, x, ranks);
    return;
  }

  unsigned position = input.getArgNumber();
  StringRef name =
      model.getArgAttrOfType<StringAttr>(position, graph::nameAttr);
  Shape shape;
  for (int64_t axis : llvm::seq(ranks.front())) {
    std::string dim = symbolName(formatv("{0}_{1}", name, axis).str());
    while (llvm::any_of(inputDims, [&](const Size &other) {
      return other.asSymbol()->name == dim;
    }))
      dim += '_';
    shape.push_back(Size::symbol(dim));
  }
  llvm::append_range(inputDims, shape);
  input.setType(TensorType::get(shape, x.elementType()));
  model.removeArgAttr(position, b.getStringAttr(graph::containerAttr));
  values[input] = b(input);
}

} // namespace onnxc::lower
