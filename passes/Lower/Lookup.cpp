// Finds elements in a constant list, through a hash table that is built here.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// Equal floats have equal keys, and so have all NaNs.
static int64_t keyOfReal(double real) {
  return std::isnan(real) ? -1 : real == 0 ? 0 : llvm::bit_cast<int64_t>(real);
}

static Expr keysOfElements(graph::Builder &b, Expr x) {
  if (!x.isFloat())
    return isString(x.elementType()) ? x.bitcast(b.getI64Type())
                                     : x.cast(b.getI64Type());
  return select(
      isNaN(x), -1,
      select(equal(x, 0), 0, x.cast(b.getF64Type()).bitcast(b.getI64Type())));
}

SmallVector<int64_t> keysOf(const Node &n, Attribute list) {
  auto elements = graph::evaluate(n.constant(list), INT64_MAX)
                      .value_or(SmallVector<graph::Number>());
  return llvm::map_to_vector(elements, [](const graph::Number &element) {
    const auto *size = std::get_if<Size>(&element);
    return size ? size->constantTerm() : keyOfReal(std::get<double>(element));
  });
}

/// Open addressing. A search never wraps around: the table goes on instead.
Expr lookUpKeys(const Node &n, Expr x, ArrayRef<int64_t> keys) {
  constexpr uint64_t golden = 0x9e3779b97f4a7c15;
  struct Slot {
    int64_t key = 0, position = -1;
  };
  int64_t bits = llvm::Log2_64_Ceil(2 * keys.size() + 2);
  std::vector<Slot> slots((size_t{1} << bits) + 1);
  for (auto [position, key] : llvm::enumerate(keys)) {
    size_t at = key * golden >> (64 - bits);
    while (slots[at].position >= 0 && slots[at].key != key)
      ++at;
    slots[at] = {key, static_cast<int64_t>(position)};
    if (at + 1 == slots.size())
      slots.emplace_back();
  }

  Expr table =
      n.vectorOf<Slot>(slots, n.b.getI64Type()).reshape({std::ssize(slots), 2});
  return n.b.map(x.shape(), [&](Indices i) {
    Expr key = x.read(i);
    auto member = [&](Expr slot, int64_t which) {
      return table.read({slot, n.b.index(which)});
    };
    return member(n.b.fixpoint((key * golden) >> (64 - bits),
                               [&](Expr slot) {
                                 return select((member(slot, 1) < 0) |
                                                   equal(member(slot, 0), key),
                                               slot, slot + 1);
                               }),
                  1);
  });
}

Expr lookUp(const Node &n, Expr x, Attribute list) {
  Expr keys = n.constant(list);
  if (isString(keys.elementType()) != isString(x.elementType()) ||
      keys.isFloat() != x.isFloat())
    invalid("its input is {0}, and its keys are {1}",
            describeType(x.elementType()), describeType(keys.elementType()));
  return lookUpKeys(n, keysOfElements(n.b, x), keysOf(n, list));
}

Expr readTable(const Node &n, Expr table, Expr positions, Expr otherwise) {
  return n.b.map(positions.shape(), [&](Indices i) {
    Expr position = positions.read(i), isFound = position >= 0;
    return select(isFound, table.read(position, isFound), otherwise.read({}));
  });
}

} // namespace onnxc::lower
