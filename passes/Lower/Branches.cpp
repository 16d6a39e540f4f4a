// The part of the walk that goes into the branches of an If.

#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"
#include "passes/Lower/Walk.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::lower {

const Walk::ControlFlow *Walk::findControlFlow(onnx::Schema schema) {
  constexpr StringLiteral searchLimits =
      "No decoder whose past and present share a buffer, as exports for a GPU "
      "have";
  static constexpr ControlFlow ops[] = {
      {"If", &Walk::visitIf, ""},
      {"Loop", &Walk::visitLoop, "A rank that grows may reach 8"},
      {"Scan", &Walk::visitScan, "No `sequence_lens`, which only opset 8 has"},
      {"SequenceMap", &Walk::visitSequenceMap, ""},
      {"BeamSearch", &Walk::visitSearch, searchLimits, onnx::microsoftDomain},
      {"GreedySearch", &Walk::visitSearch, searchLimits, onnx::microsoftDomain},
      {"WhisperBeamSearch", &Walk::visitSearch,
       "As BeamSearch. No `extra_decoding_ids`, `cross_qk` or "
       "`non_speech_probs`",
       onnx::microsoftDomain},
  };
  const ControlFlow *found =
      std::ranges::find(ops, schema.name(), [](const ControlFlow &op) {
        return StringRef(op.name);
      });
  return found != std::end(ops) && schema.domain() == found->domain ? found
                                                                    : nullptr;
}

Region &subgraphOf(onnx::NodeOp node, StringRef name, size_t inputs,
                   size_t outputs) {
  Region *subgraph = node.findSubgraph(name);
  Operation *end = subgraph ? subgraph->front().getTerminator() : nullptr;
  if (!subgraph || subgraph->getNumArguments() != inputs ||
      (end->getNumOperands() != outputs && !isa<onnx::FailOp>(end)))
    invalid("its {0} must have {1} inputs and {2} outputs", name, inputs,
            outputs);
  return *subgraph;
}

Expr asCondition(const Item &x) {
  if (x && (x.container || !x.elementType().isInteger(1)))
    invalid("its condition is not a bool");
  return x ? x.reshape({}) : Expr();
}

ContainerType commonContainer(ContainerType a, ContainerType b) {
  if (!a != !b)
    invalid("a value is both a tensor and {0}", describeType(a ? a : b));
  return a ? cast<ContainerType>(commonItemType(a, b)) : a;
}

Expr inSizesOf(graph::Builder &b, Expr x, ArrayRef<Size> like,
               const KnownDims &dims) {
  Shape shape(x.shape());
  if (shape.size() == like.size())
    for (auto [size, other] : llvm::zip(shape, like))
      if (dims.simplify(size) == dims.simplify(other))
        size = other;
  if (shape == x.shape())
    return x;
  return b(
      graph::ReshapeOp::create(b, TensorType::get(shape, x.elementType()), x));
}

//===--- Arms -------------------------------------------------------------===//

std::unique_ptr<Walk::Arm>
Walk::lowerArm(Block &block, ArrayRef<Status> failures,
               function_ref<void(graph::Builder &)> start) {
  std::unique_ptr<Arm> arm(new Arm{{}, {}, dims});
  if (auto fail = dyn_cast<onnx::FailOp>(block.getTerminator())) {
    arm->failure = fail.getMessage();
    return arm;
  }
  size_t mark = problems.mark();
  Scope scope(*this, block, arm->code.body.emplaceBlock());
  graph::Builder b = builderAt(block.getParentOp()->getLoc());
  start(b);
  visitOps(block);
  SmallVector<Problem> errors = problems.errorsSince(mark);
  if (!errors.empty() && llvm::all_of(errors, [&](const Problem &error) {
        return llvm::is_contained(failures, error.status);
      })) {
    arm->failure = errors.front().str();
  } else if (llvm::all_of(
                 block.getTerminator()->getOperands(),
                 [&](Value given) { return values.contains(given); })) {
    arm->results = outputsOf(block, b);
    arm->dims = dims;
  } else {
    return nullptr;
  }
  return arm;
}

void Walk::markFailing(Region &subgraph, StringRef message) {
  forget(subgraph);
  Block &block = subgraph.front();
  block.clear();
  auto b = OpBuilder::atBlockEnd(&block);
  onnx::FailOp::create(b, subgraph.getLoc(), message);
}

Results Walk::inlineArm(graph::Builder &b, Arm &arm) {
  current->getOperations().splice(current->end(),
                                  arm.code.body.front().getOperations());
  for (Item &result : arm.results)
    result = result.in(b);
  return arm.results;
}

/// Where the ranks differ, each arm gives its value padded, and its rank after
/// the values.
Results Walk::joinArms(graph::Builder &b, Expr condition, Arm &ifTrue,
                       Arm &ifFalse) {
  Arm *arms[] = {&ifTrue, &ifFalse};
  auto inArm = [&](Arm &arm, auto action) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&arm.code.body.front());
    action();
  };
  for (int side : {0, 1})
    inArm(*arms[side], [&] {
      for (auto [own, other] :
           llvm::zip(arms[side]->results, arms[1 - side]->results)) {
        own = own.in(b);
        if (isOptional(other.container) && !isOptional(own.container))
          own = makeOptional(b, own);
      }
    });

  auto isOpen = [](const Item &x, const Item &y) {
    return x.open || y.open || x.rank() != y.rank();
  };
  SmallVector<ContainerType> containers;
  for (auto [x, y] : llvm::zip(ifTrue.results, ifFalse.results))
    containers.push_back(commonContainer(x.container, y.container));
  for (int side : {0, 1})
    inArm(*arms[side], [&] {
      SmallVector<Value> &given = arms[side]->code.results, ranks;
      for (auto [k, own, other] :
           llvm::enumerate(arms[side]->results, arms[1 - side]->results)) {
        Expr padded = paddedTo(own, std::max(own.rank(), other.rank()));
        // One arm may know that two dimensions are equal, and have used either.
        given.push_back(inSizesOf(b, padded,
                                  side == 0 ? other.shape()
                                            : shapeOf(ifTrue.code.results[k]),
                                  arms[side]->dims));
        if (isOpen(own, other))
          ranks.push_back(rankAsTensor(b, own));
      }
      llvm::append_range(given, ranks);
    });

  SmallVector<Expr> given = b.ifElse(condition, ifTrue.code, ifFalse.code);
  const Expr *rank = given.begin() + containers.size();
  Results results;
  for (auto [value, container, x, y] :
       llvm::zip(given, containers, ifTrue.results, ifFalse.results))
    results.push_back(
        isOpen(x, y) ? withOpenRank(value, b.countOf(*rank++, value.rank()),
                                    joined<Shape>(shapesOf(x), shapesOf(y)))
                     : Item(value, container));
  return results;
}

//===--- If ---------------------------------------------------------------===//

/// Text from a model, as it must stand in the message of a check.
static std::string withBracesEscaped(StringRef text) {
  return llvm::join(llvm::split(text, '{'), "{{");
}

std::optional<Results> Walk::visitIf(onnx::NodeOp node, Node &n) {
  constexpr StringLiteral names[] = {"then_branch", "else_branch"};
  Region *subgraphs[] = {&subgraphOf(node, names[0], 0, n.numOutputs()),
                         &subgraphOf(node, names[1], 0, n.numOutputs())};
  Expr condition = asCondition(n.inputs[0]);

  // The branch that is not taken need not even be valid for these shapes.
  if (std::optional<graph::Number> known = graph::evaluateAt(condition, 0);
      known && std::get<Size>(*known).isStatic()) {
    Block &taken = subgraphs[known == graph::Number(Size(0))]->front();
    if (auto fail = dyn_cast<onnx::FailOp>(taken.getTerminator()))
      invalid("{0}", fail.getMessage());
    node->getBlock()->getOperations().splice(
        node->getIterator(), taken.getOperations(), taken.begin(),
        taken.getTerminator()->getIterator());
    replace(node, llvm::to_vector(taken.getTerminator()->getOperands()));
    return std::nullopt;
  }

  std::unique_ptr<Arm> arms[2];
  size_t mark = problems.mark();
  for (int side : {0, 1})
    arms[side] = lowerArm(subgraphs[side]->front(), Status::Invalid,
                          [](graph::Builder &) {});
  if (!arms[0] || !arms[1])
    throw InputUnknown();
  if (!arms[0]->failure.empty() && !arms[1]->failure.empty()) {
    if (!problems.hasErrorsSince(mark))
      invalid("{0}", arms[0]->failure);
    throw InputUnknown();
  }

  if (problems.hasErrorsSince(mark)) {
    // The other branch may have a problem in a node whose result it drops.
    SmallVector<Problem> errors = problems.errorsSince(mark);
    if (llvm::any_of(errors, [](const Problem &error) {
          return error.status != Status::Invalid;
        }))
      throw InputUnknown();
    int side = arms[0]->failure.empty();
    problems.dropSince(mark);
    problems.add({subjectOf(node), Status::Done,
                  formatv("a run that takes its {0} will fail, at {1}",
                          names[side], arms[side]->failure)});
  } else if (arms[0]->failure.empty() && arms[1]->failure.empty() &&
             !isProbing &&
             !llvm::equal(arms[0]->results, arms[1]->results,
                          [](const Item &x, const Item &y) {
                            return ranksOf(x) == ranksOf(y);
                          })) {
    // Exporters write such an If for `squeeze`, and mean one branch.
    auto why = llvm::map_to_vector(arms, [&](const std::unique_ptr<Arm> &arm) {
      return probe(node->getNextNode(), node.getOutputs(), arm->results);
    });
    if (why[0].empty() != why[1].empty())
      for (int side : {0, 1})
        arms[side]->failure = why[side];
  }

  for (int side : {0, 1}) {
    const std::string &failure = arms[side]->failure;
    if (failure.empty())
      continue;
    markFailing(*subgraphs[side], failure);
    graph::RequireOp::create(n.b, Relation::Equal, n.b.countOf(condition, 1),
                             Size(side),
                             formatv("the run takes its {0}, and fails at {1}",
                                     names[side], withBracesEscaped(failure))
                                 .str());
    return inlineArm(n.b, *arms[1 - side]);
  }
  return joinArms(n.b, condition, *arms[0], *arms[1]);
}

} // namespace onnxc::lower
