#include "passes/Lower/KnownDims.h"

#include "lib/Support/Symbols.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc::lower {

static StringRef nameOf(const Size &symbol) {
  return firstOccurrence(symbol.asSymbol()->name);
}

/// The pairs of different symbols that have one name.
static SmallVector<std::pair<Size, Size>> namesakesIn(ArrayRef<Size> sizes) {
  SmallVector<std::pair<Size, Size>> pairs;
  Shape symbols = symbolsIn(sizes);
  for (auto [position, symbol] : llvm::enumerate(symbols))
    for (const Size &earlier : ArrayRef(symbols).take_front(position))
      if (nameOf(earlier) == nameOf(symbol))
        pairs.emplace_back(earlier, symbol);
  return pairs;
}

//===--- Replacing dimensions ---------------------------------------------===//

Size KnownDims::simplify(const Size &size) const {
  bool hasValues = false, hasLeaders = false;
  forEachSymbol(size, [&](const Size::Atom &symbol) {
    hasValues |= values.contains(symbol.name);
    hasLeaders |= leaders.contains(symbol.name);
  });
  if (!hasValues && !hasLeaders)
    return size;
  if (Shape all = broadcastOperands(size); all.size() > 1) {
    for (Size &operand : all)
      operand = simplify(operand);
    Size result = 1;
    for (const Size &operand : all)
      if (llvm::none_of(
              all, [&](const Size &other) { return follows(operand, other); }))
        result = broadcast(result, operand);
    return result;
  }
  if (!hasValues)
    return size;
  return size.substitute([&](const Size::Atom &symbol) {
    auto known = values.find(symbol.name);
    return known == values.end() ? toSize(symbol) : known->second;
  });
}

bool KnownDims::follows(const Size &size, const Size &leader) const {
  auto found =
      size.asSymbol() ? leaders.find(size.asSymbol()->name) : leaders.end();
  return found != leaders.end() && found->second == leader;
}

void KnownDims::align(MutableArrayRef<graph::Expr> operands) const {
  for (graph::Expr &x : operands) {
    Shape shape(x.shape());
    for (graph::Expr other : operands)
      for (auto [size, leader] :
           llvm::zip(llvm::reverse(shape), llvm::reverse(other.shape())))
        size = follows(size, leader) ? leader : size;
    if (shape != x.shape())
      x = x.broadcastTo(shape);
  }
}

graph::Expr KnownDims::simplify(graph::Builder &b, graph::Expr x) const {
  auto each = [&](ArrayRef<Size> sizes) -> Shape {
    return llvm::map_to_vector(
        sizes, [&](const Size &size) { return simplify(size); });
  };
  if (auto held = Value(x).getDefiningOp<graph::SizesOp>()) {
    Shape sizes = each(held.getValues());
    return sizes == held.getValues()
               ? x
               : b.tensorOf(typeOf(x),
                            llvm::to_vector_of<graph::Number>(sizes));
  }
  Shape shape = each(x.shape());
  // Sizes that cannot agree are for the node that takes them to report.
  if (shape == x.shape() || provedDifferent(product(shape), product(x.shape())))
    return x;
  return b(
      graph::ReshapeOp::create(b, TensorType::get(shape, x.elementType()), x));
}

void KnownDims::assume(const Size &symbol, const Size &value) {
  for (auto &known : values)
    known.second = withValue(known.second, symbol, value);
  values[symbol.asSymbol()->name] = value;
}

/// Whether a size is as plain as a dimension, and within the bounds of this
/// one.
static bool canStandFor(const Size &size, const Size &dim) {
  auto isPlain = [&](const Size &part) {
    return part != dim && (part.isStatic() ||
                           (part.asSymbol() &&
                            !part.asSymbol()->name.starts_with(formulaMark)));
  };
  return llvm::all_of(broadcastOperands(size), isPlain) &&
         !dependsOnData(size) && size.bounds().lo >= dim.bounds().lo &&
         size.bounds().hi <= dim.bounds().hi;
}

bool KnownDims::solve(const Size &lhs, const Size &rhs, Location location,
                      StringRef message) {
  Size difference = simplify(lhs - rhs), dim, value;
  const Size *latest = nullptr;
  for (const Size::Term &term : difference.terms()) {
    if (term.factors.size() != 1 ||
        term.factors[0]->kind != Size::Atom::Kind::Symbol ||
        term.coefficient == INT64_MIN)
      continue;
    Size symbol = toSize(*term.factors[0]);
    const Size *place = llvm::find(*dims, symbol);
    Size rest = symbol * term.coefficient - difference;
    if (term.coefficient < 0)
      rest = -rest;
    int64_t factor = std::abs(term.coefficient);
    if (place == dims->end() || (latest && place < latest) ||
        !provedMultiple(rest, factor) ||
        !canStandFor(floorDiv(rest, factor), symbol))
      continue;
    latest = place;
    dim = symbol;
    value = floorDiv(rest, factor);
  }
  if (!latest)
    return false;
  learnt.push_back({location, graph::Relation::Equal, simplify(lhs),
                    simplify(rhs), message.str()});
  assume(dim, value);
  return true;
}

//===--- Believing names --------------------------------------------------===//

bool KnownDims::believe(const Size &a, const Size &b, Location location) {
  return solve(a, b, location,
               "two dimensions that the file calls the same are {0} and {1}; "
               "--shape can rename one");
}

bool KnownDims::believeNames(ArrayRef<Size> sizes, Location location) {
  bool isNews = false;
  llvm::StringMap<Size> first;
  for (const Size &symbol : symbolsIn(sizes))
    isNews |= believe(first.try_emplace(nameOf(symbol), symbol).first->second,
                      symbol, location);
  return isNews;
}

void KnownDims::noteTies(graph::RequireOp check) {
  Shape sizes = broadcastOperands(check.getLhs());
  llvm::append_range(sizes, broadcastOperands(check.getRhs()));
  for (const Size &size : llvm::drop_begin(sizes))
    if (Size tie = simplify(size - sizes.front());
        withDeclaredNames(tie).length() < tie.length() &&
        !llvm::is_contained(ties, tie))
      ties.push_back(tie);
}

/// A mask of `seq` that is tied to `past + seq` keys would have no past if the
/// name were true, so it is there by accident.
static llvm::StringSet<> findAccidentalNames(ArrayRef<Size> ties) {
  llvm::StringSet<> accidental;
  for (const Size &tie : ties) {
    Size rest = withDeclaredNames(tie);
    if (rest == 0 || !(provedAtMost(rest, 0) || provedAtMost(0, rest)))
      continue;
    Shape left = symbolsIn(rest);
    for (const Size &symbol : llvm::make_first_range(namesakesIn(tie)))
      if (!llvm::is_contained(left, withDeclaredNames(symbol)))
        accidental.insert(nameOf(symbol));
  }
  return accidental;
}

/// Whatever is broadcast to a batch of the queries' name is taken to be one or
/// that batch.
void KnownDims::followBatch(const Size &batch, Location location) {
  Shape candidates = broadcastOperands(simplify(batch));
  const Size *leader = std::ranges::find_first_of(*dims, candidates);
  if (leader == dims->end() || leaders.contains(leader->asSymbol()->name))
    return;
  llvm::erase_if(ties, [&](const Size &noted) {
    Size tie = simplify(noted);
    Shape pair = symbolsIn(tie);
    if (pair.size() != 2 || tie.length() != 2 || withDeclaredNames(tie) != 0 ||
        nameOf(pair[0]) != nameOf(*leader))
      return false;
    for (const Size &symbol : pair)
      if (symbol != *leader &&
          leaders.try_emplace(symbol.asSymbol()->name, *leader).second)
        learnt.push_back({location, graph::Relation::Broadcasts, symbol,
                          *leader,
                          "a batch of {0} meets one of {1} that has the same "
                          "name; --shape can rename one"});
    return true;
  });
}

/// Only namesakes that cancel in a tie are equal. Queries and keys may share a
/// name and a product, and still differ.
void KnownDims::believeTies(const Size &batch, Location location) {
  followBatch(batch, location);
  llvm::StringSet<> accidental = findAccidentalNames(ties);
  for (const Size &noted : std::exchange(ties, {})) {
    Size tie = simplify(noted);
    auto pairs = namesakesIn(tie);
    llvm::erase_if(pairs, [&](const std::pair<Size, Size> &pair) {
      return accidental.contains(nameOf(pair.first));
    });
    for (const auto &[a, b] : pairs)
      if (withValue(tie, b, a).length() < tie.length()) {
        believe(a, b, location);
        tie = simplify(tie);
      }
    if (tie != 0 && withDeclaredNames(tie) == 0)
      for (const auto &[a, b] : pairs)
        believe(a, b, location);
  }
}

/// A mask made for one layer's `past + seq` keys is not broadcast to another
/// layer's, nor they to it.
void KnownDims::equateKeys(const Size &count, Location location) {
  Shape sums = broadcastOperands(simplify(count));
  llvm::erase_if(sums,
                 [](const Size &size) { return size.terms().size() < 2; });
  for (const Size &sum : sums)
    solve(sum, sums.front(), location,
          "it has {0} keys, and a mask for {1}, or the reverse");
}

/// The product of two batches of matrices that a tensor is made from, by some
/// scaling and masking. Null if there is none.
static graph::MatMulOp findScores(Value tensor) {
  constexpr size_t maxVisited = 32;
  llvm::SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < std::min(reached.size(), maxVisited); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (auto product = dyn_cast_or_null<graph::MatMulOp>(op);
        product && typeOf(product.getRhs()).getRank() > 2)
      return product;
    if (belongsTo<graph::Pointwise>(op) || belongsTo<graph::View>(op))
      reached.insert_range(op->getOperands());
  }
  return nullptr;
}

void KnownDims::learnFromCheck(graph::RequireOp check) {
  if (check.getRelation() == graph::Relation::Equal)
    solve(check.getLhs(), check.getRhs(), check.getLoc(), check.getMessage());
  if (check.getRelation() != graph::Relation::Broadcasts)
    return;
  noteTies(check);
  Size size = simplify(check.getLhs()), leader = simplify(check.getRhs());
  // Leaders follow none, so that two symbols cannot drop each other.
  if (size != leader && size.asSymbol() && leader.asSymbol() &&
      llvm::is_contained(*dims, size) && llvm::is_contained(*dims, leader) &&
      !leaders.contains(leader.asSymbol()->name))
    leaders.try_emplace(size.asSymbol()->name, leader);
}

/// Unlike a mask, keys and values have the batch of the queries.
void KnownDims::believeOperands(graph::MatMulOp product) {
  for (Value operand : product->getOperands())
    if (auto spread = operand.getDefiningOp<graph::BroadcastOp>())
      believeNames(
          {shapeOf(spread.getInput()).front(), shapeOf(spread).front()},
          product.getLoc());
}

void KnownDims::learnFrom(Operation *op) {
  auto softmax = dyn_cast<graph::SoftmaxOp>(op);
  if (auto check = dyn_cast<graph::RequireOp>(op)) {
    learnFromCheck(check);
  } else if (auto attention = dyn_cast<graph::AttentionOp>(op)) {
    believeTies(shapeOf(attention.getQuery()).front(), op->getLoc());
  } else if (graph::MatMulOp scores =
                 softmax ? findScores(softmax.getInput()) : nullptr) {
    hasSeenScores = true;
    believeOperands(scores);
    believeTies(shapeOf(scores).front(), op->getLoc());
    equateKeys(shapeOf(softmax).back(), op->getLoc());
  } else if (auto mix = dyn_cast<graph::MatMulOp>(op); mix && hasSeenScores) {
    believeOperands(mix);
  }
}

void addChecks(OpBuilder b, ArrayRef<KnownDims::Reason> reasons) {
  for (const KnownDims::Reason &reason : reasons)
    graph::RequireOp::create(b, reason.location, reason.relation, reason.lhs,
                             reason.rhs, reason.message);
}

} // namespace onnxc::lower
