#include "lib/Support/Size.h"

#include "lib/Support/Error.h"

#include <cmath>
#include <numeric>

namespace onnxc {

using Atom = Size::Atom;
using Term = Size::Term;

static int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}

static int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

//===--- The canonical form -----------------------------------------------===//

static std::strong_ordering compare(const Size &a, const Size &b);

static std::strong_ordering compareAtoms(const Size::AtomRef &a,
                                         const Size::AtomRef &b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (a->kind != b->kind)
    return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::Symbol)
    return a->name <=> b->name;
  if (auto order = compare(a->lhs, b->lhs); order != 0)
    return order;
  return compare(a->rhs, b->rhs);
}

static bool atomPrecedes(const Size::AtomRef &a, const Size::AtomRef &b) {
  return compareAtoms(a, b) < 0;
}

static std::strong_ordering compareFactors(const Term &a, const Term &b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      compareAtoms);
}

/// Copies of a size share its terms, and so do sums of it and a constant.
static bool shareTerms(const Size &a, const Size &b) {
  return a.terms().data() == b.terms().data();
}

static std::strong_ordering compare(const Size &a, const Size &b) {
  if (shareTerms(a, b))
    return a.constantTerm() <=> b.constantTerm();
  auto order = std::lexicographical_compare_three_way(
      a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
      [](const Term &x, const Term &y) {
        auto factors = compareFactors(x, y);
        return factors != 0 ? factors : x.coefficient <=> y.coefficient;
      });
  return order != 0 ? order : a.constantTerm() <=> b.constantTerm();
}

/// The only maker of sizes that have terms.
struct SizeAlgebra {
  /// The terms are sorted and distinct, and each has a factor.
  static Size ofSorted(std::vector<Term> terms, int64_t constant) {
    Size result = constant;
    std::erase_if(terms, [](const Term &t) { return t.coefficient == 0; });
    if (!terms.empty())
      result.variable = std::make_shared<std::vector<Term>>(std::move(terms));
    return result;
  }

  static Size sum(std::vector<Term> terms) {
    llvm::sort(terms, [](const Term &a, const Term &b) {
      return compareFactors(a, b) < 0;
    });
    int64_t constant = 0;
    std::vector<Term> merged;
    merged.reserve(terms.size());
    for (Term &term : terms) {
      if (term.factors.empty())
        constant = wrappingAdd(constant, term.coefficient);
      else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
        merged.back().coefficient =
            wrappingAdd(merged.back().coefficient, term.coefficient);
      else
        merged.push_back(std::move(term));
    }
    return ofSorted(std::move(merged), constant);
  }

  static Size shifted(Size size, int64_t amount) {
    size.offset = wrappingAdd(size.offset, amount);
    return size;
  }

  static Size scaled(const Size &size, int64_t factor) {
    if (factor == 1)
      return size;
    std::vector<Term> terms = size.terms().vec();
    for (Term &term : terms)
      term.coefficient = wrappingMul(term.coefficient, factor);
    return ofSorted(std::move(terms), wrappingMul(size.offset, factor));
  }
};

/// The terms, with the constant as one that has no factors.
static std::vector<Term> allTerms(const Size &size) {
  std::vector<Term> terms = size.terms().vec();
  if (size.constantTerm() != 0)
    terms.push_back({size.constantTerm(), {}});
  return terms;
}

static Size fromAtom(Atom atom) {
  constexpr double exactLimit = 0x1p53;
  if (atom.bounds.lo == atom.bounds.hi && std::abs(atom.bounds.lo) < exactLimit)
    return static_cast<int64_t>(atom.bounds.lo);
  std::vector<Term> terms(1, {1, {}});
  terms[0].factors.push_back(std::make_shared<Atom>(std::move(atom)));
  return SizeAlgebra::ofSorted(std::move(terms), 0);
}

static Size commutativeAtom(Atom::Kind kind, const Size &a, const Size &b,
                            Bounds bounds) {
  bool ordered = compare(a, b) > 0;
  return fromAtom({kind, {}, ordered ? a : b, ordered ? b : a, bounds});
}

static const Atom *asAtom(const Size &size, Atom::Kind kind) {
  if (size.constantTerm() != 0 || size.terms().size() != 1)
    return nullptr;
  const Term &term = size.terms().front();
  bool alone = term.coefficient == 1 && term.factors.size() == 1;
  return alone && term.factors[0]->kind == kind ? term.factors[0].get()
                                                : nullptr;
}

Size Size::symbol(StringRef name, int64_t lo, int64_t hi) {
  Bounds bounds{static_cast<double>(lo), static_cast<double>(hi)};
  return fromAtom({Atom::Kind::Symbol, name.str(), 0, 0, bounds});
}

const Atom *Size::asSymbol() const { return asAtom(*this, Atom::Kind::Symbol); }

int64_t Size::length() const {
  int64_t atoms = 0;
  for (const Term &term : terms())
    for (const AtomRef &atom : term.factors)
      atoms += atom->length;
  return atoms;
}

bool operator==(const Size &a, const Size &b) {
  return a.offset == b.offset && compare(a, b) == 0;
}

llvm::hash_code hash_value(const Size &size) {
  constexpr uint64_t prime = 0x9E3779B185EBCA87;
  uint64_t hash = size.constantTerm();
  auto mix = [&](uint64_t part) { hash = llvm::rotl(hash * prime, 31) + part; };
  for (const Term &term : size.terms()) {
    mix(term.coefficient);
    for (const Size::AtomRef &atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) {
        mix(llvm::hash_value(atom->name));
      } else {
        mix(hash_value(atom->lhs) + llvm::to_underlying(atom->kind));
        mix(hash_value(atom->rhs));
      }
    }
  }
  return llvm::hash_value(hash);
}

//===--- Arithmetic -------------------------------------------------------===//

Size operator+(const Size &a, const Size &b) {
  if (a.isStatic() || b.isStatic())
    return a.isStatic() ? SizeAlgebra::shifted(b, a.offset)
                        : SizeAlgebra::shifted(a, b.offset);
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  llvm::append_range(terms, a.terms());
  llvm::append_range(terms, b.terms());
  return SizeAlgebra::sum(std::move(terms)) + wrappingAdd(a.offset, b.offset);
}

Size operator*(const Size &a, const Size &b) {
  if (a.isStatic() && b.isStatic())
    return wrappingMul(a.offset, b.offset);
  if (a.isStatic() || b.isStatic())
    return a.isStatic() ? SizeAlgebra::scaled(b, a.offset)
                        : SizeAlgebra::scaled(a, b.offset);
  std::vector<Term> left = allTerms(a), right = allTerms(b), terms;
  terms.reserve(left.size() * right.size());
  for (const Term &x : left)
    for (const Term &y : right) {
      Term &term = terms.emplace_back();
      term.coefficient = wrappingMul(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors),
                         atomPrecedes);
    }
  return SizeAlgebra::sum(std::move(terms));
}

/// The q for which q * divisor == a, where the divisor is a single term.
static std::optional<Size> divideExactly(const Size &a, const Size &divisor) {
  std::vector<Term> by = allTerms(divisor), terms = allTerms(a);
  if (by.size() != 1 || by[0].coefficient < 1)
    return std::nullopt;
  for (Term &term : terms) {
    if (term.coefficient % by[0].coefficient != 0 ||
        !std::ranges::includes(term.factors, by[0].factors, atomPrecedes))
      return std::nullopt;
    Term quotient{term.coefficient / by[0].coefficient, {}};
    std::ranges::set_difference(term.factors, by[0].factors,
                                std::back_inserter(quotient.factors),
                                atomPrecedes);
    term = quotient;
  }
  return SizeAlgebra::sum(std::move(terms));
}

static Size floorDivAtom(const Size &a, const Size &b) {
  Bounds x = a.bounds(), y = b.bounds();
  double least = std::max(y.lo, 1.0), most = std::max(y.hi, 1.0);
  Bounds bounds{std::floor(std::min(x.lo / least, x.lo / most)),
                std::floor(std::max(x.hi / least, x.hi / most))};
  return fromAtom({Atom::Kind::FloorDiv, {}, a, b, bounds});
}

Size floorDiv(const Size &a, const Size &b) {
  if (!b.isStatic())
    return divideExactly(a, b).value_or(floorDivAtom(a, b));
  int64_t divisor = b.constantTerm();
  if (divisor <= 1)
    return a;

  // a = whole * divisor + rest, with the constant of rest in [0, divisor).
  std::vector<Term> whole, rest;
  int64_t common = divisor;
  for (const Term &term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  int64_t carry = llvm::divideFloorSigned(a.constantTerm(), divisor);
  Size quotient = SizeAlgebra::sum(std::move(whole)) + carry;
  if (rest.empty())
    return quotient;
  for (Term &term : rest)
    term.coefficient /= common;
  int64_t remainder = llvm::mod(a.constantTerm(), divisor) / common;
  Size numerator = SizeAlgebra::sum(std::move(rest));
  divisor /= common;

  // (x / c + r) / d = (x + r * c) / (c * d)
  const Atom *inner = asAtom(numerator, Atom::Kind::FloorDiv);
  if (inner && inner->rhs.isStatic() && divisor <= maxDimension &&
      inner->rhs.constantTerm() <= maxDimension)
    return quotient +
           floorDiv(inner->lhs + remainder * inner->rhs, inner->rhs * divisor);
  return quotient + floorDivAtom(numerator + remainder, divisor);
}

Size ceilDiv(const Size &a, const Size &b) { return floorDiv(a + b - 1, b); }

Size min(const Size &a, const Size &b) {
  if (provedAtMost(a, b))
    return a;
  if (provedAtMost(b, a))
    return b;
  Bounds x = a.bounds(), y = b.bounds();
  return commutativeAtom(Atom::Kind::Min, a, b,
                         {std::min(x.lo, y.lo), std::min(x.hi, y.hi)});
}

Size max(const Size &a, const Size &b) {
  if (provedAtMost(a, b))
    return b;
  if (provedAtMost(b, a))
    return a;
  // max(max(x, 0) - 1, 0) = max(x - 1, 0), as when a crop is cropped.
  if (b == 0 && a.constantTerm() <= 0) {
    Size unshifted = a - a.constantTerm();
    if (const Atom *inner = asAtom(unshifted, Atom::Kind::Max);
        inner && inner->rhs == 0)
      return max(inner->lhs + a.constantTerm(), 0);
  }
  Bounds x = a.bounds(), y = b.bounds();
  return commutativeAtom(Atom::Kind::Max, a, b,
                         {std::max(x.lo, y.lo), std::max(x.hi, y.hi)});
}

Shape broadcastOperands(const Size &size) {
  const Atom *both = asAtom(size, Atom::Kind::Broadcast);
  if (!both)
    return {size};
  Shape operands = broadcastOperands(both->lhs);
  llvm::append_range(operands, broadcastOperands(both->rhs));
  return operands;
}

static bool isNeverOne(const Size &size) {
  int64_t factor = 0;
  for (const Term &term : size.terms())
    factor =
        term.coefficient == INT64_MIN ? 1 : std::gcd(factor, term.coefficient);
  return provedDifferent(size, 1) ||
         (factor > 1 && llvm::mod(size.constantTerm(), factor) != 1);
}

/// Whether `b` is one whenever `a` is, so that their broadcast is always `a`.
/// It evaluates only with numbers, which cannot lead back here.
static bool absorbs(const Size &a, const Size &b) {
  if (a == b || b == min(a, 1))
    return true;
  const Atom *symbol = a.asSymbol();
  if (!symbol)
    return false;
  bool hasOthers = false;
  forEachSymbol(
      b, [&](const Atom &other) { hasOthers |= other.name != symbol->name; });
  return !hasOthers && b.substitute([](const Atom &) { return 1; }) == 1;
}

/// A broadcast of broadcasts is kept as a sorted set, so that its form does not
/// depend on the order in which a model joins its inputs.
Size broadcast(const Size &a, const Size &b) {
  if (a == b || b == 1)
    return a;
  if (a == 1 || (b.isStatic() && !a.isStatic()))
    return b;
  if (isNeverOne(a))
    return a;
  if (isNeverOne(b))
    return b;

  Shape operands = broadcastOperands(a);
  for (const Size &added : broadcastOperands(b)) {
    if (llvm::any_of(operands,
                     [&](const Size &kept) { return absorbs(kept, added); }))
      continue;
    llvm::erase_if(operands,
                   [&](const Size &kept) { return absorbs(added, kept); });
    operands.push_back(added);
  }
  llvm::sort(operands,
             [](const Size &x, const Size &y) { return compare(x, y) > 0; });
  Size all = operands.front();
  for (const Size &operand : llvm::drop_begin(operands)) {
    Bounds x = all.bounds(), y = operand.bounds();
    all = fromAtom({Atom::Kind::Broadcast,
                    {},
                    all,
                    operand,
                    {std::min(x.lo, y.lo), std::max(x.hi, y.hi)}});
  }
  return all;
}

Size apply(Atom::Kind kind, const Size &a, const Size &b) {
  switch (kind) {
  case Atom::Kind::FloorDiv:
    return floorDiv(a, b);
  case Atom::Kind::Min:
    return min(a, b);
  case Atom::Kind::Max:
    return max(a, b);
  case Atom::Kind::Broadcast:
    return broadcast(a, b);
  case Atom::Kind::Symbol:
    break;
  }
  llvm_unreachable("a symbol is not an operation");
}

Size Size::substitute(function_ref<Size(const Atom &)> replacement) const {
  Size sum = offset;
  for (const Term &term : terms()) {
    Size value = term.coefficient;
    for (const AtomRef &atom : term.factors)
      value *= atom->kind == Atom::Kind::Symbol
                   ? replacement(*atom)
                   : apply(atom->kind, atom->lhs.substitute(replacement),
                           atom->rhs.substitute(replacement));
    sum += value;
  }
  return sum;
}

/// A dimension that strides have divided many times would vanish, but a model
/// with such strides gets long inputs.
static int64_t typicalValue(const Atom &atom) {
  constexpr double leastQuotient = 16;
  if (atom.kind == Atom::Kind::Symbol)
    return static_cast<int64_t>(
        std::clamp<double>(Size::middling, atom.bounds.lo, atom.bounds.hi));
  int64_t value =
      apply(atom.kind, atom.lhs.typical(), atom.rhs.typical()).constantTerm();
  if (atom.kind != Atom::Kind::FloorDiv || !atom.rhs.isStatic() || value < -1)
    return value;
  return std::max(value, static_cast<int64_t>(
                             std::clamp(atom.bounds.hi, -1.0, leastQuotient)));
}

int64_t Size::typical() const {
  Size sum = offset;
  for (const Term &term : terms()) {
    Size value = term.coefficient;
    for (const AtomRef &atom : term.factors)
      value *= typicalValue(*atom);
    sum += value;
  }
  return sum.constantTerm();
}

//===--- Proofs -----------------------------------------------------------===//

Bounds Size::bounds() const {
  auto exactly = [](int64_t value) {
    return Bounds{static_cast<double>(value), static_cast<double>(value)};
  };
  Bounds sum = exactly(offset);
  for (const Term &term : terms()) {
    Bounds x = exactly(term.coefficient);
    for (const AtomRef &atom : term.factors) {
      Bounds y = atom->bounds;
      auto [lo, hi] =
          std::minmax({x.lo * y.lo, x.lo * y.hi, x.hi * y.lo, x.hi * y.hi});
      // Infinity times zero would be no bound.
      constexpr double far = 0x1p500;
      x = {std::clamp(lo, -far, far), std::clamp(hi, -far, far)};
    }
    sum = {sum.lo + x.lo, sum.hi + x.hi};
  }
  return sum;
}

/// Whether a term is a multiple of one minimum or maximum.
static bool hasCases(const Term &term) {
  Atom::Kind kind = term.factors[0]->kind;
  return term.factors.size() == 1 &&
         (kind == Atom::Kind::Min || kind == Atom::Kind::Max);
}

/// Bounds alone miss that `n - min(n, 4)` is never negative, so this also
/// splits up to `splits` minima and maxima into their two cases.
static bool provedNonNegative(const Size &size, int splits) {
  if (size.bounds().lo >= 0)
    return true;
  const Term *term = llvm::find_if(size.terms(), hasCases);
  if (splits == 0 || term == size.terms().end())
    return false;
  const Atom &atom = *term->factors[0];
  Size rest = size - SizeAlgebra::sum({*term});
  auto holdsFor = [&](const Size &choice) {
    return provedNonNegative(rest + choice * term->coefficient, splits - 1);
  };
  bool takesLarger = (atom.kind == Atom::Kind::Max) == (term->coefficient > 0);
  return takesLarger ? holdsFor(atom.lhs) || holdsFor(atom.rhs)
                     : holdsFor(atom.lhs) && holdsFor(atom.rhs);
}

bool provedAtMost(const Size &a, const Size &b) {
  if (a.isStatic() && b.isStatic())
    return a.constantTerm() <= b.constantTerm();
  if (a.bounds().hi <= b.bounds().lo)
    return true;
  // Against a constant no term cancels, so only cases can prove more.
  if ((a.isStatic() || b.isStatic()) &&
      llvm::none_of((a.isStatic() ? b : a).terms(), hasCases))
    return false;
  auto couldWrap = [](const Size &size) {
    return std::abs(static_cast<double>(size.constantTerm())) >= 0x1p62;
  };
  if (couldWrap(a) || couldWrap(b))
    return false;
  return shareTerms(a, b) ? a.constantTerm() <= b.constantTerm()
                          : provedNonNegative(b - a, 4);
}

//===--- Shapes -----------------------------------------------------------===//

void forEachSymbol(const Size &size, function_ref<void(const Atom &)> visit) {
  for (const Term &term : size.terms())
    for (const Size::AtomRef &atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) {
        visit(*atom);
      } else {
        forEachSymbol(atom->lhs, visit);
        forEachSymbol(atom->rhs, visit);
      }
    }
}

bool dependsOnData(ArrayRef<Size> sizes) {
  bool found = false;
  for (const Size &size : sizes)
    forEachSymbol(size, [&](const Atom &symbol) {
      found |= symbol.name.starts_with(runTimeMark);
    });
  return found;
}

Size product(ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

Shape rowMajorStrides(ArrayRef<Size> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

bool isAbsurd(ArrayRef<Size> shape) {
  double least = 1;
  for (const Size &size : shape)
    least *= std::max(size.bounds().lo, 1.0);
  return least > maxElements;
}

void checkShape(ArrayRef<Size> shape) {
  if (isAbsurd(shape))
    invalid("a tensor of shape {0} is too large", toString(shape));
  int64_t terms = 1;
  for (const Size &size : shape) {
    terms *= std::max<int64_t>(
        std::ssize(size.terms()) + (size.constantTerm() != 0), 1);
    if (terms > maxFormulaTerms)
      unsupported("the size of a tensor is a formula of more than {0} terms; "
                  "pin some dimensions with --dim",
                  maxFormulaTerms);
  }
}

void checkRank(size_t rank) {
  if (rank > maxRank)
    unsupported("a rank of {0} is over the limit of {1}", rank, maxRank);
}

std::optional<SmallVector<int64_t>> asStatic(ArrayRef<Size> sizes) {
  if (!llvm::all_of(sizes, std::mem_fn(&Size::isStatic)))
    return std::nullopt;
  return llvm::to_vector(
      llvm::map_range(sizes, std::mem_fn(&Size::constantTerm)));
}

} // namespace onnxc
