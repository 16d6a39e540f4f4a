#include "passes/Decompose.h"
#include "passes/Device.h"
#include "passes/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

#define GEN_PASS_DEF_DIVIDESUMS
#include "passes/Passes.h.inc"

using namespace graph;

namespace {
/// Each gives the op's result in another way, or null to leave it.
struct SumDivider {
  Expr divide(MatMulOp op);
  Expr divide(ConvOp op);
  Expr divide(ReduceOp op);
  Expr divide(AttentionOp op);

  int64_t partsOf(const Size &rows, const Size &columns, const Size &depth,
                  const Size &taps = 1) const;
  Expr repeated(Operation *op, Expr x, Expr weights, ArrayRef<Size> shape);
  Expr attendInParts(const Attention &attention);

  Builder b;
  int64_t enoughBlocks;
};
} // namespace

/// Into how many parts a product should cut its `depth`, each step of which is
/// so many `taps`. The parts keep whole K blocks, and enough of them.
int64_t SumDivider::partsOf(const Size &rows, const Size &columns,
                            const Size &depth, const Size &taps) const {
  constexpr int64_t tile = 64, leastSteps = 384, mostParts = 8;
  Size tiles = ceilDiv(rows, tile) * ceilDiv(columns, tile);
  int64_t parts = 1;
  while (parts < mostParts && asStatic({depth, taps}) &&
         provedAtMost(2 * parts * tiles, enoughBlocks) &&
         provedMultiple(depth, 2 * parts * tile) &&
         provedAtMost(2 * parts * leastSteps, depth * taps))
    parts *= 2;
  return parts;
}

Expr SumDivider::repeated(Operation *op, Expr x, Expr weights,
                          ArrayRef<Size> shape) {
  Operation *copy = b.clone(*op);
  copy->setOperands({x, weights});
  copy->getResult(0).setType(
      TensorType::get(shape, typeOf(op->getResult(0)).getElementType()));
  return b(copy->getResult(0));
}

/// The parts become a batch. A few rows are better served by a warp for each
/// column.
Expr SumDivider::divide(MatMulOp op) {
  Expr x = b(op.getLhs()), weights = b(op.getRhs());
  Size rows = product(x.shape().drop_back()), columns = weights.dim(-1),
       depth = x.dim(-1);
  int64_t parts = partsOf(rows, columns, depth);
  if (parts == 1 || weights.rank() != 2 || weights.dim(0) != depth ||
      provedAtMost(rows, 4))
    return {};
  Size each = floorDiv(depth, parts);
  return repeated(op, x.reshape({rows, parts, each}).transpose({1, 0, 2}),
                  weights.reshape({parts, each, columns}),
                  {parts, rows, columns})
      .reduce(Combiner::Sum, 0)
      .reshape(shapeOf(op));
}

/// The parts become groups.
Expr SumDivider::divide(ConvOp op) {
  Expr filter = b(op.getFilter());
  Shape result(shapeOf(op)), split(filter.shape());
  Size filters = split[1], channels = split[2];
  int64_t parts = partsOf(result[0] * product(ArrayRef(result).drop_front(2)),
                          filters, channels, product(op.getWindow()));
  if (parts == 1 || split[0] != 1 || !filters.isStatic())
    return {};
  llvm::copy(Shape{filters, parts, floorDiv(channels, parts)}, split.begin());
  Axes order = axesBetween(0, filter.rank());
  std::swap(order[0], order[1]);
  Shape grouped = result, apart = result;
  grouped[1] *= parts;
  apart.insert(apart.begin() + 1, parts);
  return repeated(op, b(op.getInput()), filter.reshape(split).transpose(order),
                  grouped)
      .reshape(apart)
      .reduce(Combiner::Sum, 1)
      .reshape(result);
}

/// Its longest axis is cut into parts, after padding if they do not divide it.
/// A length that is free counts as long only if there is a single result.
Expr SumDivider::divide(ReduceOp op) {
  constexpr int64_t leastPerBlock = 4096;
  Expr x = b(op.getInput());
  Size results = product(shapeOf(op)),
       length = product(pick(x.shape(), op.getAxes()));
  if (op.getAxes().empty() || !provedAtMost(2 * results, enoughBlocks) ||
      (!length.isStatic() && (results != 1 || dependsOnData(length))))
    return {};
  int64_t axis = std::ranges::max(
      op.getAxes(), {}, [&](int64_t own) { return x.dim(own).bounds().hi; });
  int64_t wanted = 2 * (enoughBlocks / std::max<int64_t>(results.typical(), 1));
  auto parts = static_cast<int64_t>(
      std::min({length.bounds().hi / leastPerBlock, x.dim(axis).bounds().hi,
                static_cast<double>(wanted)}));
  if (parts < 4)
    return {};

  Shape shape(x.shape());
  Size each = ceilDiv(shape[axis], parts);
  if (shape[axis] = each * parts; shape[axis] != x.dim(axis))
    x = b.pad(x, Shape(shape.size(), 0), shape,
              b.filled(TensorType::get(Shape(), x.elementType()),
                       identityOf(op.getCombiner(), x.elementType())));
  shape[axis] = each;
  shape.insert(shape.begin() + axis, parts);
  Axes within = llvm::map_to_vector(
      op.getAxes(), [&](int64_t own) { return own + int64_t{own >= axis}; });
  return x.reshape(shape)
      .reduce(op.getCombiner(), within)
      .reduce(op.getCombiner(), axis)
      .reshape(shapeOf(op));
}

/// The plain form, with both products as sums that many blocks share: a warp
/// for each score, and a thread for each feature of a stretch of the values.
Expr SumDivider::attendInParts(const Attention &attention) {
  constexpr int64_t parts = 32;
  Operation *whole = attention.build(b).front().getDefiningOp(),
            *before = whole->getPrevNode();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(whole);
  Value result = decompose(b, whole).front();
  SmallVector<MatMulOp> products;
  for (Operation *op = before->getNextNode(); op != whole;
       op = op->getNextNode())
    if (auto product = dyn_cast<MatMulOp>(op))
      products.push_back(product);

  for (MatMulOp op : products) {
    b.setInsertionPoint(op);
    Expr x = b(op.getLhs()), y = b(op.getRhs()), sums;
    int64_t rank = x.rank();
    if (op == products.front()) {
      sums = (x.unsqueeze(rank - 1) * y.transposeMatrices().unsqueeze(rank - 2))
                 .reduce(Combiner::Sum, rank);
    } else {
      Shape shape(shapeOf(op));
      shape.insert(shape.end() - 1, parts);
      Size each = ceilDiv(x.dim(-1), parts);
      sums = b.map(shape, [&](ArrayRef<Expr> i) {
                return b.fold(Combiner::Sum, each, [&](ArrayRef<Expr> step) {
                  Expr key = i[rank - 1] * each + step[0],
                       exists = key < x.dim(-1);
                  return x.read(joined<Expr>(i.drop_back(2), key), exists) *
                         y.read(joined<Expr>(i.drop_back(3), key, i.back()),
                                exists);
                });
              }).reduce(Combiner::Sum, rank - 1);
    }
    sums = sums.reshape(shapeOf(op));
    result = result == op.getResult() ? sums : result;
    op.replaceAllUsesWith(Value(sums));
  }
  return b(result);
}

/// Where it depends on the run, both ways are in the plan, and the one that is
/// not wanted has no queries.
Expr SumDivider::divide(AttentionOp op) {
  constexpr int64_t longCache = 512;
  int64_t axis = typeOf(op.getQuery()).getRank() - 2;
  Size queries = shapeOf(op.getQuery())[axis],
       keys = shapeOf(op.getKey())[axis];
  Size isToken = clamp(min(2 - queries, keys - longCache + 1), 0, 1);
  if (provedAtMost(isToken, 0) || provedAtMost(keys, queries) ||
      dependsOnData(isToken) || op.getKeyScales() || op.getValueScales())
    return {};
  auto forQueries = [&](const Size &count) {
    Attention own(op);
    for (Value *tensor : {&own.query, &own.keep, &own.bias})
      if (*tensor)
        *tensor = b(*tensor).slice(axis, 0, count);
    return own;
  };
  Size few = min(queries, isToken);
  Expr token = attendInParts(forQueries(few));
  if (few == queries)
    return token;
  return b.concat({token, b(forQueries(queries - few).build(b).front())}, axis)
      .reshape(shapeOf(op.getResult()));
}

namespace {
struct DivideSums : impl::DivideSumsBase<DivideSums> {
  explicit DivideSums(const Devices &devices) : devices(devices) {}

  void divide(Operation *op) const {
    Operation *before = op->getPrevNode();
    SumDivider divider{Builder(op), devices.of(op).enoughBlocks()};
    Expr result = TypeSwitch<Operation *, Expr>(op)
                      .Case<MatMulOp, ConvOp, ReduceOp, AttentionOp>(
                          [&](auto typed) { return divider.divide(typed); })
                      .Default([](Operation *) { return Expr(); });
    if (!result)
      return;
    op->getResult(0).replaceAllUsesWith(result);
    for (Operation *part = op->getPrevNode(); part != before;) {
      Operation *own = std::exchange(part, part->getPrevNode());
      if (isOpTriviallyDead(own))
        own->erase();
      else if (!isa<ConstantOp>(own) && own->getNumResults() > 0)
        plan::setDevice(own, plan::deviceOf(op));
    }
    op->erase();
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      for (Operation *op : tensorOpsIn(model))
        if (devices.of(op).enoughBlocks() > 0)
          divide(op);
  }

  const Devices &devices;
};
} // namespace

std::unique_ptr<Pass> createDivideSums(const Devices &devices) {
  return std::make_unique<DivideSums>(devices);
}

} // namespace onnxc
