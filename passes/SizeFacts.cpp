#include "passes/SizeFacts.h"

#include "lib/Support/Symbols.h"

#include <cmath>

namespace onnxc {

using Kind = Size::Atom::Kind;

SizeFacts::SizeFacts(func::FuncOp model) {
  for (Operation *op : tensorOpsIn(model)) {
    if (auto assign = dyn_cast<graph::AssignOp>(op)) {
      std::string name = assign.getSymbol().asSymbol()->name;
      if (auto most = op->getAttrOfType<graph::SizeAttr>(plan::capacityAttr))
        capacities[name] = most.getValue();
      if (plan::isDoneAhead(op)) {
        formulas[name] = assign.getValue();
        equalities.emplace_back(assign.getSymbol(), assign.getValue());
      }
    } else if (auto check = dyn_cast<graph::RequireOp>(op);
               check && plan::isDoneAhead(op) &&
               check.getRelation() == graph::Relation::Equal) {
      equalities.emplace_back(check.getLhs(), check.getRhs());
    }
  }
}

bool SizeFacts::areEqual(const Size &a, const Size &b) const {
  return a == b || llvm::is_contained(equalities, std::pair(a, b)) ||
         llvm::is_contained(equalities, std::pair(b, a));
}

//===--- Bounds -----------------------------------------------------------===//

/// A sum of multiples of some sizes, give or take a bounded rest.
struct SizeFacts::Linear {
  SmallVector<std::pair<Size, double>, 2> multiples = {};
  Bounds rest{0, 0};

  void add(const Linear &other, double factor) {
    for (const auto &[size, count] : other.multiples) {
      auto *own = llvm::find_if(
          multiples, [&](const auto &known) { return known.first == size; });
      if (own == multiples.end())
        own = &multiples.emplace_back(size, 0);
      own->second += count * factor;
      if (own->second == 0)
        multiples.erase(own);
    }
    auto [lo, hi] =
        std::minmax({other.rest.lo * factor, other.rest.hi * factor});
    rest = {rest.lo + lo, rest.hi + hi};
  }
};

SizeFacts::Linear SizeFacts::relax(const Size &size) const {
  auto constant = static_cast<double>(size.constantTerm());
  Linear sum{.rest = {constant, constant}};
  for (const Size::Term &term : size.terms()) {
    Size factors = 1;
    for (const Size::AtomRef &atom : term.factors)
      factors *= toSize(*atom);
    sum.add(term.factors.size() == 1 ? relax(*term.factors.front())
                                     : Linear{{{factors, 1}}},
            static_cast<double>(term.coefficient));
  }
  return sum;
}

SizeFacts::Linear SizeFacts::relax(const Size::Atom &atom) const {
  if (atom.kind == Kind::Symbol && formulas.contains(atom.name))
    return relax(formulas.at(atom.name));
  if (atom.kind == Kind::FloorDiv && atom.rhs.isStatic()) {
    auto divisor = static_cast<double>(atom.rhs.constantTerm());
    Linear quotient{.rest = {1 / divisor - 1, 0}};
    quotient.add(relax(atom.lhs), 1 / divisor);
    return quotient;
  }
  // The other kinds are one of their operands, which may lie close together.
  if (atom.kind != Kind::Symbol && atom.kind != Kind::FloorDiv) {
    Linear lhs = relax(atom.lhs), rhs = relax(atom.rhs), difference = lhs;
    difference.add(rhs, -1);
    if (difference.multiples.empty())
      return {lhs.multiples,
              {std::min(lhs.rest.lo, rhs.rest.lo),
               std::max(lhs.rest.hi, rhs.rest.hi)}};
  }
  return {{{toSize(atom), 1}}};
}

Bounds SizeFacts::boundsOf(const Size &size) const {
  constexpr double roundingError = 1e-6;
  Linear linear = relax(size);
  Bounds sum = linear.rest, plain = size.bounds();
  for (const auto &[part, count] : linear.multiples) {
    auto [lo, hi] =
        std::minmax({part.bounds().lo * count, part.bounds().hi * count});
    sum = {sum.lo + lo, sum.hi + hi};
  }
  return {std::max(std::ceil(sum.lo - roundingError), plain.lo),
          std::min(std::floor(sum.hi + roundingError), plain.hi)};
}

//===--- Capacities -------------------------------------------------------===//

/// What a size lies between in all trips. Where that cannot be told, both ends
/// are the size itself, which then still depends on the trip.
struct SizeFacts::Interval {
  Size least, most;
};

SizeFacts::Interval SizeFacts::intervalOf(const Size::Atom &atom) const {
  Size self = toSize(atom);
  if (atom.kind == Kind::Symbol)
    return capacities.contains(atom.name)
               ? Interval{0, intervalOf(capacities.at(atom.name)).most}
               : Interval{self, self};
  if (!dependsOnData(self))
    return {self, self};
  Interval a = intervalOf(atom.lhs), b = intervalOf(atom.rhs);
  if (atom.kind == Kind::Broadcast)
    return {min(a.least, b.least), max(a.most, b.most)};
  if (atom.kind != Kind::FloorDiv)
    return {apply(atom.kind, a.least, b.least),
            apply(atom.kind, a.most, b.most)};
  return {min(floorDiv(a.least, b.most), floorDiv(a.least, b.least)),
          max(floorDiv(a.most, b.least), floorDiv(a.most, b.most))};
}

SizeFacts::Interval SizeFacts::intervalOf(const Size &size) const {
  Interval sum{size.constantTerm(), size.constantTerm()};
  for (const Size::Term &term : size.terms()) {
    Interval all{1, 1};
    for (const Size::AtomRef &atom : term.factors) {
      Interval own = intervalOf(*atom);
      if (term.factors.size() == 1 ||
          (provedAtMost(0, own.least) && provedAtMost(0, all.least))) {
        all = {all.least * own.least, all.most * own.most};
        continue;
      }
      Size a = all.least * own.least, b = all.least * own.most,
           c = all.most * own.least, d = all.most * own.most;
      all = {min(min(a, b), min(c, d)), max(max(a, b), max(c, d))};
    }
    if (term.coefficient < 0)
      std::swap(all.least, all.most);
    sum = {sum.least + all.least * term.coefficient,
           sum.most + all.most * term.coefficient};
  }
  return sum;
}

Size SizeFacts::capacityOf(const Size &size) const {
  if (capacities.empty() || !dependsOnData(size))
    return size;
  Size most = intervalOf(size).most;
  return dependsOnData(most) ? size : most;
}

TensorType SizeFacts::capacityOf(TensorType type) const {
  if (capacities.empty())
    return type;
  Shape shape = llvm::map_to_vector(
      type.getShape(), [&](const Size &size) { return capacityOf(size); });
  return TensorType::get(shape, type.getElementType());
}

//===--- Values -----------------------------------------------------------===//

double SizeFacts::valueOf(const Size::Atom &atom, double unbounded) const {
  if (atom.kind == Kind::Symbol) {
    for (const llvm::StringMap<Size> *table : {&formulas, &capacities})
      if (auto found = table->find(atom.name); found != table->end())
        return valueOf(found->second, unbounded);
    return isPieceSize(atom) ? atom.bounds.lo
           : atom.bounds.hi < maxDimension
               ? atom.bounds.hi
               : std::max(atom.bounds.lo, unbounded);
  }
  double a = valueOf(atom.lhs, unbounded), b = valueOf(atom.rhs, unbounded);
  return atom.kind == Kind::FloorDiv ? std::floor(a / std::max(b, 1.0))
         : atom.kind == Kind::Min    ? std::min(a, b)
                                     : std::max(a, b);
}

double SizeFacts::valueOf(const Size &size, double unbounded) const {
  auto sum = static_cast<double>(size.constantTerm());
  for (const Size::Term &term : size.terms()) {
    auto value = static_cast<double>(term.coefficient);
    for (const Size::AtomRef &atom : term.factors)
      value *= valueOf(*atom, unbounded);
    sum += value;
  }
  return sum;
}

} // namespace onnxc
