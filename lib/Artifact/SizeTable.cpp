#include "lib/Artifact/SizeTable.h"

#include "lib/Runtime/StepTable.h"

namespace onnxc {

Datum SizeTable::operator()(const Size &size) {
  return data.record("onnxc_size", {{"constant", size.constantTerm()},
                                    {"terms", termsOf(size)}});
}

Address SizeTable::list(ArrayRef<Size> sizes) {
  return data.array(sizes, std::ref(*this));
}

Datum SizeTable::symbol(const Size &symbol) const {
  auto [lo, hi] = symbol.bounds();
  return data.record("onnxc_symbol",
                     {{"position", positionOf(*symbol.asSymbol())},
                      {"min", saturate(lo)},
                      {"max", saturate(hi)}});
}

Address SizeTable::termsOf(const Size &size) {
  if (size.isStatic())
    return {};
  if (auto found = terms.find(size); found != terms.end())
    return found->second;
  std::vector<Datum> list;
  for (const Size::Term &term : size.terms()) {
    Address factors = data.array(
        term.factors, [&](const Size::AtomRef &atom) { return factor(*atom); });
    list.push_back(
        data.record("onnxc_term", {{"coefficient", term.coefficient},
                                   {"factor_count", term.factors.size()},
                                   {"factors", factors}}));
  }
  list.push_back(data.zeros("onnxc_term"));
  return terms[size] = data.array(list);
}

static onnxc_factor_kind factorKind(Size::Atom::Kind kind) {
  switch (kind) {
  case Size::Atom::Kind::Symbol:
    return ONNXC_FACTOR_SYMBOL;
  case Size::Atom::Kind::FloorDiv:
    return ONNXC_FACTOR_FLOOR_DIV;
  case Size::Atom::Kind::Min:
    return ONNXC_FACTOR_MIN;
  case Size::Atom::Kind::Max:
    return ONNXC_FACTOR_MAX;
  case Size::Atom::Kind::Broadcast:
    return ONNXC_FACTOR_BROADCAST;
  }
  llvm_unreachable("all kinds are handled");
}

Datum SizeTable::factor(const Size::Atom &atom) {
  bool isSymbol = atom.kind == Size::Atom::Kind::Symbol;
  return data.record(
      "onnxc_factor",
      {{"kind", factorKind(atom.kind)},
       {"symbol", isSymbol ? positionOf(atom) : 0},
       {"operands", isSymbol ? Address() : list({atom.lhs, atom.rhs})}});
}

} // namespace onnxc
