// The part of the Builder that makes sizes which depend on data, and the ops
// that such sizes flow through: calls, branches and loops.

#include "dialects/Graph/Builder.h"
#include "lib/Support/Error.h"
#include "lib/Support/Symbols.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace onnxc::graph {

//===--- Symbols ----------------------------------------------------------===//

static int64_t &symbolCount(MLIRContext *context) {
  return context->getLoadedDialect<GraphDialect>()->symbolCount;
}

/// Its bounds include zero, which is its value before it is given one.
Size Builder::newSymbol(Bounds bounds) {
  return Size::symbol(
      runTimeMark + std::to_string(++symbolCount(getContext())),
      static_cast<int64_t>(std::clamp(bounds.lo, -maxElements, 0.0)),
      static_cast<int64_t>(std::clamp(bounds.hi, 1.0, maxElements)));
}

Size Builder::newPieceSize(int64_t least) {
  return Size::symbol(pieceMark + std::to_string(++symbolCount(getContext())),
                      std::min(least, maxDimension - 1));
}

Size Builder::bind(Expr tensor, int64_t position, Bounds bounds) {
  if (std::optional<Number> known = evaluateAt(tensor, position))
    return std::get<Size>(*known);

  // One element gets one symbol, so that the sizes made of it are proved equal.
  auto [origin, at] = originOf(tensor, position);
  for (Operation *user : origin.getUsers())
    if (auto earlier = dyn_cast<BindOp>(user);
        earlier && earlier.getPosition() == ArrayRef(at) &&
        earlier.getSymbol().bounds().lo == bounds.lo &&
        earlier.getSymbol().bounds().hi == bounds.hi &&
        llvm::is_contained({getBlock(), origin.getParentBlock()},
                           earlier->getBlock()))
      return earlier.getSymbol();
  Size symbol = newSymbol(bounds);
  BindOp::create(*this, symbol, origin, at);
  return symbol;
}

Shape Builder::sizesOf(Expr tensor) {
  Expr wide = tensor.cast(getI64Type());
  Shape sizes;
  for (int64_t position : llvm::seq(product(tensor.shape()).constantTerm()))
    sizes.push_back(bind(wide, position, {-maxElements, maxElements}));
  return sizes;
}

Size Builder::countOf(Expr tensor, const Size &most) {
  return bind(tensor.reshape({}).cast(getI64Type()), 0, {0, most.bounds().hi});
}

Size Builder::name(const Size &size, Bounds bounds) {
  Bounds own = size.bounds();
  if (!dependsOnData(size))
    return clamp(size, static_cast<int64_t>(std::max(bounds.lo, -maxElements)),
                 static_cast<int64_t>(std::min(bounds.hi, maxElements)));
  if (size.asSymbol() && own.lo >= bounds.lo && own.hi <= bounds.hi)
    return size;
  Size symbol =
      newSymbol({std::max(own.lo, bounds.lo), std::min(own.hi, bounds.hi)});
  AssignOp::create(*this, symbol, size);
  return symbol;
}

Size Builder::nameFormula(const Size &size, Bounds bounds) {
  if (dependsOnData(size))
    return name(size, bounds);
  if (size.isStatic() || size.asSymbol())
    return size;
  // A formula of a dimension with no bound has none either: see `isBounded`.
  for (const Size &symbol : symbolsIn(size))
    if (symbol.bounds().hi >= maxDimension && bounds.hi > maxRank)
      bounds.hi = std::max<double>(bounds.hi, maxDimension);
  auto lo = static_cast<int64_t>(std::clamp(bounds.lo, 0.0, maxElements)),
       hi = static_cast<int64_t>(std::clamp(bounds.hi, 0.0, maxElements));
  uint64_t hash = llvm::xxh3_64bits(toString({size, lo, hi}));
  Size symbol = Size::symbol(
      formulaMark + llvm::utohexstr(hash, /*LowerCase=*/true), lo, hi);
  if (!symbol.isStatic())
    AssignOp::create(*this, symbol, size);
  return symbol;
}

Shape Builder::asShape(ArrayRef<Size> sizes) {
  checkShape(sizes);
  Shape shape;
  for (const Size &size : sizes) {
    require(0, Relation::AtMost, size, "a dimension cannot be {1}");
    if (!dependsOnData(size)) {
      shape.push_back(size);
      continue;
    }
    // Checked one at a time, their product cannot wrap. A symbol that has
    // saturated fails too.
    require(size, Relation::AtMost,
            floorDiv(static_cast<int64_t>(maxElements) - 1, product(shape)),
            "a dimension of {0} makes its result too large");
    shape.push_back(provedAtMost(0, size) ? size : max(size, 0));
  }
  return shape;
}

Expr Builder::withShortSizes(Expr x) {
  Shape shape(x.shape());
  for (Size &size : shape)
    if (size.length() > maxDimensionLength)
      size = nameFormula(size,
                         {std::max(size.bounds().lo, 0.0), size.bounds().hi});
  if (shape == x.shape())
    return x;
  return {*this,
          ReshapeOp::create(*this, TensorType::get(shape, x.elementType()), x)};
}

Value Builder::adopt(Value x, ArrayRef<Size> shape) {
  if (shapeOf(x) == shape)
    return x;
  for (auto [symbol, size] : llvm::zip(shape, shapeOf(x)))
    if (symbol != size)
      AssignOp::create(*this, symbol, size);
  return ReshapeOp::create(
      *this, TensorType::get(shape, typeOf(x).getElementType()), x);
}

//===--- Calls and branches -----------------------------------------------===//

static SmallVector<Expr> resultsOf(Builder &b, Operation *op) {
  return llvm::map_to_vector(op->getResults(),
                             [&](Value result) { return b(result); });
}

SmallVector<Expr> Builder::call(Purity purity, StringRef routine,
                                ArrayRef<Expr> inputs,
                                ArrayRef<TensorType> results,
                                ArrayRef<Size> parameters) {
  for (TensorType type : results)
    checkShape(type.getShape());
  return resultsOf(
      *this, CallOp::create(*this, llvm::to_vector_of<Type>(results), purity,
                            routine, llvm::to_vector_of<Value>(inputs),
                            parameters, StringAttr()));
}

static void expectAlike(Value a, Value b, StringRef both) {
  if (typeOf(a).getElementType() != typeOf(b).getElementType())
    invalid("{0} give {1} and {2}", both, describeType(a.getType()),
            describeType(b.getType()));
  if (typeOf(a).getRank() != typeOf(b).getRank())
    unsupported("{0} give the shapes {1} and {2}, and a rank must be known at "
                "compile time",
                both, toString(shapeOf(a)), toString(shapeOf(b)));
}

Expr Builder::ifBelow(const Size &a, const Size &b, function_ref<Expr()> ifLess,
                      function_ref<Expr()> otherwise) {
  if (Size holds = isBelow(a, b); holds.isStatic())
    return holds == 1 ? ifLess() : otherwise();
  Branch branches[2];
  for (auto [branch, build] :
       llvm::zip(branches, std::array{ifLess, otherwise})) {
    InsertionGuard guard(*this);
    createBlock(&branch.body);
    branch.results = {build()};
  }
  Expr condition = filled(TensorType::get({}, getI64Type()), a) < b;
  return ifElse(condition, branches[0], branches[1]).front();
}

SmallVector<Expr> Builder::ifElse(Expr condition, Branch &ifTrue,
                                  Branch &ifFalse) {
  SmallVector<Type> types;
  for (auto [a, b] : llvm::zip(ifTrue.results, ifFalse.results)) {
    expectAlike(a, b, "its branches");
    Shape shape(shapeOf(a));
    for (auto [size, other] : llvm::zip(shape, shapeOf(b)))
      if (size != other)
        size = newSymbol({0, std::max(size.bounds().hi, other.bounds().hi)});
    types.push_back(TensorType::get(shape, typeOf(a).getElementType()));
  }

  auto op = IfOp::create(*this, types, condition);
  InsertionGuard guard(*this);
  for (auto [region, branch] :
       llvm::zip(op->getRegions(), std::array{&ifTrue, &ifFalse})) {
    region.takeBody(branch->body);
    setInsertionPointToEnd(&region.front());
    for (auto [value, result] : llvm::zip(branch->results, op.getResults()))
      value = adopt(value, shapeOf(result));
    ResultsOp::create(*this, branch->results);
  }
  return resultsOf(*this, op);
}

//===--- Loops ------------------------------------------------------------===//

static bool alwaysHolds(Expr condition) {
  return !condition || literalValue(condition) == Number(Size(1));
}

class LoopBuilder {
public:
  LoopBuilder(Builder &b, const Size &limit, ArrayRef<Expr> initial)
      : b(b), limit(limit), initial(initial),
        outerSymbols(symbolCount(b.getContext())),
        index(b.newSymbol({0, limit.bounds().hi - 1})) {
    for (Expr value : initial)
      shapes.emplace_back(value.shape());
  }

  /// Builds the body for the shapes assumed so far. False if they were wrong.
  bool attempt(function_ref<Builder::Trip(const Size &, ArrayRef<Expr>)> build);
  LoopOp finish(Expr starts);

private:
  Value carry(size_t k);
  Value collect(Expr slice, const Size &count);
  /// Builds in the body, rather than just before the loop.
  template <typename Action>
  auto at(Block::iterator place, Action action) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(&body->front(), place);
    return action();
  }

  Builder &b;
  const Size limit;
  const ArrayRef<Expr> initial;
  const int64_t outerSymbols;
  const Size index;
  /// Of the body's arguments.
  SmallVector<Shape> shapes;
  std::unique_ptr<Region> body;
  Builder::Trip trip;
  SmallVector<Value> operands;
  SmallVector<Type> types;
};

bool LoopBuilder::attempt(
    function_ref<Builder::Trip(const Size &, ArrayRef<Expr>)> build) {
  OpBuilder::InsertionGuard guard(b);
  body = std::make_unique<Region>();
  Block *block = b.createBlock(body.get());
  SmallVector<Expr> arguments;
  for (auto [shape, value] : llvm::zip(shapes, initial))
    arguments.push_back(b(block->addArgument(
        TensorType::get(shape, value.elementType()), b.getLoc())));
  trip = build(index, arguments);

  bool holds = !trip.isStale;
  for (auto [shape, first, next] : llvm::zip(shapes, initial, trip.carried)) {
    expectAlike(first, next, "its start and its trips");
    for (auto [size, was, is] : llvm::zip(shape, first.shape(), next.shape()))
      if (size == was && size != is) {
        size = b.newSymbol();
        holds = false;
      }
  }
  return holds;
}

/// A size that changes has two symbols: the result's, which each trip assigns
/// last, and the argument's, which keeps the old value until the trip is over.
Value LoopBuilder::carry(size_t k) {
  Shape shape = shapes[k];
  for (auto [size, first] : llvm::zip(shape, initial[k].shape()))
    if (size != first) {
      Size own = std::exchange(size, b.newSymbol());
      at(body->front().begin(),
         [&, &size = size] { return AssignOp::create(b, own, size); });
    }
  operands.push_back(b.adopt(initial[k], shape));
  types.push_back(operands.back().getType());
  return at(body->front().end(),
            [&] { return b.adopt(trip.carried[k], shape); });
}

/// A size of the slice that the body decides must be that of the first trip.
Value LoopBuilder::collect(Expr slice, const Size &count) {
  Shape shape(slice.shape());
  for (Size &size : shape) {
    bool isOwn = false;
    forEachSymbol(size, [&](const Size::Atom &symbol) {
      int64_t number = 0;
      isOwn |= symbol.name.starts_with(runTimeMark) &&
               llvm::to_integer(symbol.name.substr(1), number) &&
               number > outerSymbols;
    });
    if (!isOwn)
      continue;
    Size now = std::exchange(size, b.newSymbol());
    AssignOp::create(b, size, Size(0));
    at(body->front().end(), [&] {
      b.require(now, Relation::Equal, choose(min(index, 1), size, now),
                "a trip gives a dimension of {0}, and an earlier one gave {1}");
    });
  }
  Shape stacked{count};
  llvm::append_range(stacked, shape);
  checkShape(stacked);
  types.push_back(TensorType::get(stacked, slice.elementType()));
  return at(body->front().end(), [&] { return b.adopt(slice, shape); });
}

LoopOp LoopBuilder::finish(Expr starts) {
  bool isConditional = !alwaysHolds(starts) || !alwaysHolds(trip.continues);
  Size count = max(limit, 0);
  if (isConditional && !trip.collected.empty()) {
    count = b.newSymbol({0, limit.bounds().hi});
    AssignOp::create(b, count, Size(0));
    at(body->front().end(),
       [&] { return AssignOp::create(b, count, index + 1); });
  }

  SmallVector<Value> results;
  for (size_t k = 0; k < initial.size(); ++k)
    results.push_back(carry(k));
  for (Expr slice : trip.collected)
    results.push_back(collect(slice, count));
  Value condition;
  if (isConditional) {
    Expr yes = b.filled(TensorType::get({}, b.getI1Type()), Size(1));
    condition = starts ? starts : yes;
    results.push_back(trip.continues ? trip.continues : yes);
  }
  at(body->front().end(), [&] { return ResultsOp::create(b, results); });

  auto op = LoopOp::create(b, types, index, limit, operands, condition);
  op.getBody().takeBody(*body);
  return op;
}

SmallVector<Expr>
Builder::loop(const Size &limit, Expr starts, ArrayRef<Expr> initial,
              function_ref<Trip(const Size &, ArrayRef<Expr>)> body) {
  LoopBuilder builder(*this, limit, initial);
  while (!builder.attempt(body)) {
  }
  return resultsOf(*this, builder.finish(starts));
}

} // namespace onnxc::graph
