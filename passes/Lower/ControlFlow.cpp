// The part of the walk that goes into subgraphs.

#include "mlir/IR/IRMapping.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/Walk.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc::lower {

using Trip = graph::Builder::Trip;

const Walk::ControlFlow *Walk::findControlFlow(onnx::Schema schema) {
  static constexpr ControlFlow ops[] = {
      {"If", &Walk::visitIf,
       "Unless the condition is known, the branches must give equal ranks"},
      {"Loop", &Walk::visitLoop, "A carried value keeps its rank"},
      {"Scan", &Walk::visitScan, "No `sequence_lens`, which only opset 8 has"},
      {"SequenceMap", &Walk::visitSequenceMap, ""},
  };
  const ControlFlow *found =
      std::ranges::find(ops, schema.name(), [](const ControlFlow &op) {
        return StringRef(op.name);
      });
  return found != std::end(ops) && schema.domain().empty() ? found : nullptr;
}

static Region &subgraphOf(onnx::NodeOp node, StringRef name, size_t inputs,
                          size_t outputs) {
  Region *subgraph = node.findSubgraph(name);
  if (!subgraph || subgraph->getNumArguments() != inputs ||
      subgraph->front().getTerminator()->getNumOperands() != outputs)
    invalid("its {0} must have {1} inputs and {2} outputs", name, inputs,
            outputs);
  return *subgraph;
}

static Expr asCondition(Item x) {
  if (x && (x.container || !x.elementType().isInteger(1)))
    invalid("its condition is not a bool");
  return x ? x.reshape({}) : x;
}

/// What holds for a value that is one of these two. Null for tensors.
static ContainerType commonContainer(ContainerType a, ContainerType b) {
  if (!a != !b)
    invalid("a value is both a tensor and {0}", describeType(a ? a : b));
  return a ? cast<ContainerType>(commonItemType(a, b)) : a;
}

Results Walk::outputsOf(Block &block, graph::Builder &b) {
  Results results;
  for (Value output : block.getTerminator()->getOperands())
    results.emplace_back(b(lowered(output)), itemOf(output).container);
  return results;
}

/// The subgraphs of a node that is not lowered are still walked, so that their
/// calls are inlined and their problems listed.
void Walk::visitBodies(onnx::NodeOp node) {
  for (Region &subgraph : node.getSubgraphs()) {
    Block discarded;
    visitBlock(subgraph.front(), discarded);
  }
}

//===--- If ---------------------------------------------------------------===//

/// Only its type counts, or it is broadcast to a rank that is at least as high.
bool Walk::ignoresOpenRank(onnx::NodeOp node, unsigned position) const {
  std::string op = node.getQualifiedName();
  if (op == "CastLike")
    return position == 1;
  return llvm::is_contained(
             {"Add", "Div", "Max", "Min", "Mul", "Pow", "Sub", "Where"}, op) &&
         llvm::any_of(node.getOperands(), [&](Value other) {
           return values.contains(other) && !ofOpenRank.contains(other) &&
                  values.lookup(other).rank() >=
                      values.lookup(node.getOperand(position)).rank();
         });
}

std::optional<Results> Walk::visitIf(onnx::NodeOp node, Node &n) {
  Block *blocks[] = {
      &subgraphOf(node, "then_branch", 0, n.numOutputs()).front(),
      &subgraphOf(node, "else_branch", 0, n.numOutputs()).front()};
  Expr condition = asCondition(n.inputs[0]);

  // The branch that is not taken need not even be valid for these shapes.
  if (std::optional<graph::Number> known = graph::evaluateAt(condition, 0);
      known && std::get<Size>(*known).isStatic()) {
    Block &taken = *blocks[known == graph::Number(Size(0))];
    node->getBlock()->getOperations().splice(
        node->getIterator(), taken.getOperations(), taken.begin(),
        taken.getTerminator()->getIterator());
    replace(node, llvm::to_vector(taken.getTerminator()->getOperands()));
    return std::nullopt;
  }

  graph::Builder::Branch branches[2];
  for (auto [block, branch] : llvm::zip(blocks, branches))
    visitBlock(*block, branch.body.emplaceBlock());
  Results given[] = {outputsOf(*blocks[0], n.b), outputsOf(*blocks[1], n.b)};
  for (int side : {0, 1}) {
    OpBuilder::InsertionGuard guard(n.b);
    n.b.setInsertionPointToEnd(&branches[side].body.front());
    for (auto [own, other, output] :
         llvm::zip(given[side], given[1 - side], node.getOutputs())) {
      if (int64_t more = other.rank() - own.rank();
          more > 0 && !own.container && !other.container &&
          product(other.shape().take_front(more)) == 1) {
        own = own.reshape(joined(other.shape().take_front(more), own.shape()));
        ofOpenRank.insert(output);
      }
      if (isOptional(other.container) && !isOptional(own.container))
        own = makeOptional(n.b, own);
      branches[side].results.push_back(own);
    }
  }
  Results results;
  for (auto [value, a, b] : llvm::zip(
           n.b.ifElse(condition, branches[0], branches[1]), given[0], given[1]))
    results.emplace_back(value, commonContainer(a.container, b.container));
  return results;
}

//===--- Loops ------------------------------------------------------------===//

/// The body of a loop, which may have to be lowered again for looser types.
/// Lowering changes it to suit the types, so that starts from a copy.
class Walk::Body {
public:
  Body(Walk &walk, Region &region) : walk(walk), region(region) {
    copy(region, original);
  }

  Results lower(graph::Builder &b, ArrayRef<Item> arguments) {
    llvm::SaveAndRestore outer(walk.repeating, walk.repeating + isUsed);
    if (walk.repeating > maxGrowingLoopNesting)
      unsupported("loops whose carried shapes change nest more than {0} deep",
                  maxGrowingLoopNesting);
    if (std::exchange(isUsed, true)) {
      region.walk([&](Block *block) { walk.forget(*block); });
      Region fresh;
      copy(original, fresh);
      region.takeBody(fresh);
    }
    for (auto [parameter, argument] :
         llvm::zip(region.getArguments(), arguments))
      walk.bind(parameter, argument);
    int64_t earlier = walk.problems;
    walk.visitBlock(region.front(), *b.getBlock());
    if (walk.problems > earlier)
      throw InputUnknown();
    return walk.outputsOf(region.front(), b);
  }

private:
  static void copy(Region &from, Region &to) {
    IRMapping copies;
    from.cloneInto(&to, copies);
  }

  Walk &walk;
  Region &region;
  Region original;
  bool isUsed = false;
};

static Expr asTensor(Item x) {
  if (x.container)
    invalid("it cannot scan or collect {0}", describeType(x.container));
  return x;
}

std::optional<Results> Walk::visitLoop(onnx::NodeOp node, Node &n) {
  graph::Builder &b = n.b;
  ArrayRef<Item> initial =
      n.inputs.drop_front(std::min<size_t>(n.inputs.size(), 2));
  size_t count = initial.size();
  if (n.numOutputs() < count)
    invalid("it carries {0} values, and has {1} outputs", count,
            n.numOutputs());
  Region &region = subgraphOf(node, "body", count + 2, n.numOutputs() + 1);
  // The importer has left a type on those that are declared as lists.
  auto shapes = llvm::map_to_vector(
      region.getArguments().take_front(2), [](Value argument) {
        auto declared = dyn_cast<TensorType>(argument.getType());
        return Shape(declared ? declared.getRank() : 0, 1);
      });
  Body body(*this, region);

  if (n[0] && !n.inputs[0].kind().isSignlessInteger(64))
    invalid("its trip count is not an int64");
  constexpr auto forever = static_cast<int64_t>(maxElements);
  Size limit = n[0] ? clamp(n.size(0), 0, forever) : forever;
  auto containers =
      llvm::map_to_vector(initial, [](const Item &x) { return x.container; });
  SmallVector<bool> endsPresent(count);
  SmallVector<Expr> values = b.loop(
      limit, n[1] ? asCondition(n.inputs[1]) : Expr(),
      llvm::to_vector_of<Expr>(initial),
      [&](const Size &index, ArrayRef<Expr> carried) {
        Results arguments{n.number(b.getI64Type(), index).reshape(shapes[0]),
                          n.number(b.getI1Type(), Size(1)).reshape(shapes[1])};
        for (auto [value, container] : llvm::zip(carried, containers))
          arguments.emplace_back(value, container);
        Results given = body.lower(b, arguments);

        Trip trip{{}, {}, asCondition(given.front())};
        for (auto [next, container, isPresent] :
             llvm::zip(llvm::drop_begin(given), containers, endsPresent)) {
          isPresent = isOptional(container) && !isOptional(next.container);
          if (isPresent)
            next = makeOptional(b, next);
          ContainerType common = commonContainer(container, next.container);
          trip.isStale |= std::exchange(container, common) != common;
          trip.carried.push_back(next);
        }
        trip.collected =
            llvm::map_to_vector(llvm::drop_begin(given, count + 1), asTensor);
        return trip;
      });

  Results results(values.begin(), values.end());
  for (auto [result, container, isPresent] :
       llvm::zip(results, containers, endsPresent)) {
    result.container = container;
    if (isPresent) {
      b.require(1, Relation::AtMost, result.dim(0),
                "it made no trip, and its optional is empty");
      result = unbox(b, result.take(0, 0), container.getItem());
    }
  }
  return results;
}

std::optional<Results> Walk::visitScan(onnx::NodeOp node, Node &n) {
  size_t scanned = n.count("num_scan_inputs");
  if (scanned > n.inputs.size() || n.inputs.size() - scanned > n.numOutputs())
    invalid("it cannot scan {0} of {1} inputs, with {2} outputs", scanned,
            n.inputs.size(), n.numOutputs());
  size_t states = n.inputs.size() - scanned,
         collected = n.numOutputs() - states;
  Body body(*this, subgraphOf(node, "body", n.inputs.size(), n.numOutputs()));

  SmallVector<Expr> inputs = llvm::map_to_vector(n.inputs, asTensor);
  Axes axes = n.list("scan_input_axes", scanned, 0);
  MutableArrayRef<Expr> sequences = MutableArrayRef(inputs).drop_front(states);
  for (auto [x, axis, isBackward] : llvm::zip(
           sequences, axes, n.list("scan_input_directions", scanned, 0))) {
    axis = resolveAxis(axis, x.rank());
    n.b.require(x.dim(axis), Relation::Equal, sequences[0].dim(axes[0]),
                "it scans lengths of both {0} and {1}");
    x = isBackward ? x.flip(axis) : x;
  }

  SmallVector<Expr> values = n.b.loop(
      sequences[0].dim(axes[0]), {}, ArrayRef(inputs).take_front(states),
      [&](const Size &index, ArrayRef<Expr> carried) {
        Results arguments(carried.begin(), carried.end());
        for (auto [x, axis] : llvm::zip(sequences, axes))
          arguments.emplace_back(x.take(axis, index));
        auto given = llvm::map_to_vector(body.lower(n.b, arguments), asTensor);
        return Trip{llvm::to_vector(ArrayRef(given).take_front(states)),
                    llvm::to_vector(ArrayRef(given).drop_front(states))};
      });

  for (auto [y, axis, isBackward] :
       llvm::zip(llvm::drop_begin(values, states),
                 n.list("scan_output_axes", collected, 0),
                 n.list("scan_output_directions", collected, 0))) {
    Axes order = axesBetween(1, y.rank());
    order.insert(order.begin() + resolveAxis(axis, y.rank()), 0);
    y = (isBackward ? y.flip(0) : y).transpose(order);
  }
  return Results(values.begin(), values.end());
}

/// A loop that collects the handles of what its body gives.
std::optional<Results> Walk::visitSequenceMap(onnx::NodeOp node, Node &n) {
  Body body(*this, subgraphOf(node, "body", n.inputs.size(), n.numOutputs()));
  for (auto [position, x] : llvm::enumerate(n.inputs)) {
    if (x.container ? x.container.getKind() != ContainerKind::Sequence
                    : position == 0)
      invalid("its input {0} is not a sequence", position);
    if (x.container)
      n.b.require(x.dim(0), Relation::Equal, n[0].dim(0),
                  "its sequences have {0} and {1} items");
  }

  Results results;
  SmallVector<Expr> handles =
      n.b.loop(n[0].dim(0), {}, {}, [&](const Size &index, ArrayRef<Expr>) {
        Results arguments;
        for (const Item &x : n.inputs)
          arguments.push_back(
              x.container ? unbox(n.b, x.take(0, index), x.container.getItem())
                          : x);
        Trip trip;
        for (const Item &y : body.lower(n.b, arguments)) {
          trip.collected.push_back(box(n.b, y));
          results.emplace_back(
              Expr(),
              ContainerType::get(ContainerKind::Sequence, itemTypeOf(y)));
        }
        return trip;
      });
  for (auto [result, value] : llvm::zip(results, handles))
    result = {value, result.container};
  return results;
}

} // namespace onnxc::lower
