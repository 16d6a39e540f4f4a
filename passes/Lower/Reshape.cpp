// Reshape, whose shape operand gives -1 and 0 meanings of their own.
//
// A zero copies the input's size on the same axis. That holds for a free size
// too, so each is really `size == 0 ? copied : size`. Written so, the sizes of
// a transformer could not be proved equal, and nothing would be fused. A free
// size therefore gets that formula only if copying can give another valid
// shape:
//
//   [batch, past, 4]   to [past, -1, 4]       can: [batch, 0, 4]
//   [batch, seq, 768]  to [batch * seq, 768]  cannot: the input is empty, and
//                                             [batch, 768] is not

#include "lib/Support/Symbols.h"
#include "passes/Lower/Families.h"
#include "llvm/ADT/SetVector.h"

namespace onnxc::lower {

/// The size that -1 stands for, beside these others.
static Size remainingSize(ArrayRef<Size> from, ArrayRef<Size> others) {
  // Sizes on both sides cancel, which the quotient of the products would hide.
  Shape spare(from), divisors;
  for (const Size &size : others)
    if (Size *same = llvm::find(spare, size); same != spare.end())
      spare.erase(same);
    else if (size != -1)
      divisors.push_back(size);
  return floorDiv(product(spare), product(divisors));
}

/// With these symbols as near to `value` as their bounds allow.
static Shape withSymbolsAt(ArrayRef<Size> sizes, ArrayRef<Size> symbols,
                           int64_t value) {
  return llvm::map_to_vector(sizes, [&](const Size &size) {
    return size.substitute([&](const Size::Atom &atom) {
      auto lo = static_cast<int64_t>(atom.bounds.lo),
           hi = static_cast<int64_t>(atom.bounds.hi);
      Size symbol = toSize(atom);
      return llvm::is_contained(symbols, symbol)
                 ? Size(std::clamp(value, lo, hi))
                 : symbol;
    });
  });
}

/// Whether, with small values for these symbols and none that is zero for the
/// others, `axis` copies a size other than zero into a shape that may be valid.
static bool copiesAt(ArrayRef<Size> from, ArrayRef<Size> to, size_t axis,
                     ArrayRef<Size> symbols, int64_t value) {
  Shape input = withSymbolsAt(from, symbols, value),
        result = withSymbolsAt(to, symbols, value);
  if (result[axis] != 0 || input[axis] == 0 ||
      llvm::is_contained(
          ArrayRef(result).drop_front(std::min(input.size(), result.size())),
          0))
    return false;
  for (auto [size, copied] : llvm::zip(result, input))
    size = size == 0 ? copied : size;
  if (llvm::is_contained(result, -1))
    return true;
  Size given = product(input), wanted = product(result);
  // A size of another tensor may have any relation to those of the input.
  Shape own = symbolsIn(input);
  return given.typical() == wanted.typical() ||
         (given != 0 &&
          llvm::any_of(symbolsIn(result), [&](const Size &symbol) {
            return !llvm::is_contained(own, symbol);
          }));
}

/// Tries each symbol of a size alone, as for `a * b`, and all at once, as for
/// `a + b`. Values above zero are for the likes of `a - 1` and `a / 2`.
static bool canCopy(ArrayRef<Size> from, ArrayRef<Size> to, size_t axis) {
  constexpr int64_t valuesTried = 9;
  if (to[axis] == from[axis] || provedDifferent(to[axis], 0))
    return false;
  Shape symbols = symbolsIn(to[axis]);
  return llvm::any_of(llvm::seq(valuesTried), [&](int64_t value) {
    return copiesAt(from, to, axis, symbols, value) ||
           llvm::any_of(symbols, [&](const Size &symbol) {
             return copiesAt(from, to, axis, symbol, value);
           });
  });
}

/// Whether the elements of a node's results reach a product or a convolution.
static bool feedsProduct(Operation *node) {
  static constexpr StringLiteral products[] = {"Attention", "Conv", "Einsum",
                                               "Gemm", "MatMul"};
  llvm::SetVector<Operation *> reached;
  reached.insert(node);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *op : reached[next]->getUsers()) {
      auto user = dyn_cast<onnx::NodeOp>(op);
      if (!user || user.getOpType() == "Shape")
        continue;
      // As parts of a name, they stand for the fused and quantized forms too.
      if (llvm::any_of(products, [&](StringRef product) {
            return user.getOpType().contains(product);
          }))
        return true;
      reached.insert(user);
    }
  return false;
}

/// Whether this is how a layer joins or splits axes ahead of a product, such as
/// `[batch, heads, seq, 64]` to `[-1, seq, 64]`. Its framework means zero by
/// zero, and with a copy the product would not get the sizes that it expects.
static bool regroupsForProduct(const Node &n, ArrayRef<Size> to, size_t axis) {
  ArrayRef<Size> from = n[0].shape();
  Shape resolved(to);
  llvm::replace(resolved, Size(-1), remainingSize(from, to));
  Size leading = product(ArrayRef(resolved).take_front(axis + 1));
  bool endsWithAnAxis = llvm::any_of(llvm::seq(from.size()), [&](size_t last) {
    return product(from.take_front(last + 1)) == leading;
  });
  bool leavesFeaturesOpen = to.back() == -1 && resolved.back().isStatic();
  return (endsWithAnAxis || leavesFeaturesOpen) && n.origin &&
         feedsProduct(n.origin);
}

/// Whether it is an element of a tensor, and so may be -1.
static bool isRawData(const Size &size) {
  return dependsOnData(size) && !provedAtMost(0, size);
}

/// The shape with its zeros replaced by the sizes that they copy.
static Shape withCopies(Node &n, Shape given) {
  ArrayRef<Size> from = n[0].shape();
  for (auto [axis, size] : llvm::enumerate(given)) {
    if (size == 0 && axis >= from.size())
      invalid("it copies dimension {0} of the shape {1}", axis, toString(from));
    size = size == 0 ? from[axis] : size;
  }
  // Dimensions of one name are likely to be zero together.
  Shape shape = given,
        declaredFrom = llvm::map_to_vector(from, withDeclaredNames),
        declaredTo = llvm::map_to_vector(given, withDeclaredNames);
  for (auto [axis, size, copied] :
       llvm::enumerate(MutableArrayRef(shape).take_front(from.size()),
                       from.take_front(shape.size()))) {
    if (isRawData(size))
      size = n.b.name(size + isEqual(size, 0) * copied);
    else if (!size.isStatic() &&
             (canCopy(from, given, axis) ||
              canCopy(declaredFrom, declaredTo, axis)) &&
             !regroupsForProduct(n, given, axis))
      size = max(size, copied - copied * min(size, 1));
  }
  return shape;
}

Results lowerReshape(Node &n) {
  Shape given = n.sizes(1), isOpen;
  Shape shape = n.integer("allowzero") ? given : withCopies(n, given);
  Size opened;
  for (auto [size, written] : llvm::zip(shape, given)) {
    isOpen.push_back(isRawData(written) || written == -1
                         ? n.b.name(isEqual(written, -1), {0, 1})
                         : 0);
    opened += isOpen.back();
    size += 2 * isOpen.back();
    size = isRawData(written) ? n.b.name(size) : size;
  }
  n.b.require(opened, Relation::AtMost, 1, "its shape has -1 {0} times");
  shape = n.b.asShape(shape);
  Size rest = remainingSize(n[0].shape(), shape);
  for (auto [size, flag] : llvm::zip(shape, isOpen))
    size = valueForAxis(n.b, flag, rest, 1, size);
  return n[0].reshape(shape);
}

} // namespace onnxc::lower
