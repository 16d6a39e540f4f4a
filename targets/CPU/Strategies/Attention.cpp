// Attention, a few queries at a time. A task transposes one head's keys into
// panels, and then for each tile of its queries
//
//   scores = queries x panels        into the workspace
//   weights = softmax(scores)        in place, but for the division
//   result = weights x values        divided, and through the epilogue
//
// so the scores of all queries never exist at once.

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Strategies/Row.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

using graph::AttentionOp;

/// Heads are narrow, and so are the tiles.
constexpr int64_t attentionVectors = 2;
/// The queries of one task, which share the cost of transposing the keys.
constexpr int64_t queriesPerTask = 256;

namespace {

/// The sizes of an attention, and how it divides its workspace.
struct AttentionPlan {
  AttentionPlan(AttentionOp op, const Machine &machine)
      : rank(op.getResult().getType().getRank()),
        height(plan::strategyOf(op).getParameters()[0]),
        width(attentionVectors * machine.lanes),
        queries(shapeOf(op.getQuery())[rank - 2]),
        keys(shapeOf(op.getKey())[rank - 2]),
        depth(shapeOf(op.getQuery()).back()),
        paddedKeys(ceilDiv(keys, width) * width), scoresAt(paddedKeys * depth),
        scalesAt(scoresAt + paddedKeys * height), floats(scalesAt + height) {}

  int64_t rank, height, width;
  Size queries, keys, depth, paddedKeys;
  /// The panels come first, then a row of scores and a scale for each query.
  Size scoresAt, scalesAt, floats;
};

class Head : AttentionPlan {
public:
  Head(Kernel &k, AttentionOp op, Int index)
      : AttentionPlan(op, k.machine), k(k), op(op), index(index) {}

  void transposeKeys();
  void attend(Int first, int64_t count);

private:
  Point ofQuery(Int query, Lanes column) const {
    return {{axesBetween(0, rank - 2), index},
            {{rank - 2}, query},
            {{rank - 1}, column}};
  }
  Point ofKey(Lanes key, Int column) {
    Size sharing = floorDiv(shapeOf(op.getQuery())[rank - 3],
                            shapeOf(op.getKey())[rank - 3]);
    Int shared =
        shapeOf(op.getQuery())[rank - 3] == shapeOf(op.getKey())[rank - 3]
            ? index
            : index / sharing;
    return {{axesBetween(0, rank - 2), shared},
            {{rank - 2}, key},
            {{rank - 1}, column}};
  }
  Ptr scoresOf(const IntOperand &r) const {
    return k.workspace + scoresAt + k(r) * paddedKeys;
  }

  void score(Int first, int64_t count);
  void weigh(Int query, Int r);
  void mix(Int first, int64_t count, Int column, ArrayRef<Span> spans);

  Kernel &k;
  AttentionOp op;
  Int index;
};

} // namespace

void Head::transposeKeys() {
  k.loop(0, paddedKeys, k.vector.width, [&](Int key) {
    Span present = k.vector.first(keys - key);
    Ptr column = k.workspace + key / width * (depth * width) + key % width;
    k.loop(0, depth, 1, [&](Int d) {
      // Past the last key, the first is read in its place and never used.
      Int from = k.wrap(k.select(key < keys, key, k(0)));
      Lanes elements =
          present.load(k.memoryOf(op.getKey()), ofKey({from, 1}, d));
      k.vector.store(k.vector.spread(elements), column + d * width);
    });
  });
}

void Head::score(Int first, int64_t count) {
  const Memory &query = k.memoryOf(op.getQuery());
  SmallVector<Span> spans(attentionVectors, k.vector);
  SmallVector<Ptr> rows;
  for (int64_t r = 0; r < count; ++r)
    rows.push_back(query.at(ofQuery(first + r, k(0))));
  k.loop(0, paddedKeys, width, [&](Int key) {
    Tile tile(k, index, first, key, count, spans);
    tile.accumulate(rows, query.stride(rank - 1), k.workspace + key * depth,
                    width, depth);
    for (int64_t r = 0; r < count; ++r)
      for (int64_t v = 0; v < attentionVectors; ++v)
        k.vector.store(tile.sum(r, v), scoresOf(r) + key + v * k.vector.width);
  });
}

void Head::weigh(Int query, Int r) {
  auto number = [&](double value) {
    return k.vector.spread(k.real(k.getF32Type(), value));
  };
  Row row{k, scoresOf(r), keys};
  row.assign([&](Int key, const Span &span) {
    auto maskOf = [&](Value mask) {
      return span.spread(k.element(mask, ofQuery(query, {key, 1}), span));
    };
    Value x = k.make<arith::MulFOp>(row.at(key), number(op.getScale()));
    if (op.getKeep())
      x = k.select(maskOf(op.getKeep()), x, number(op.getFill()));
    return op.getBias() ? k.make<arith::AddFOp>(x, maskOf(op.getBias())) : x;
  });
  Value top = row.reduce(graph::Combiner::Max, [](Value x) { return x; });
  Value totals = row.reduce(
      graph::Combiner::Sum,
      [&](Value x) {
        return k.make<math::ExpOp>(k.make<arith::SubFOp>(x, top));
      },
      /*keep=*/true);

  // The total is at least one, unless it is NaN or there are no keys.
  Value total = k.make<vector::ExtractOp>(totals, 0),
        one = k.real(k.getF32Type(), 1);
  Value isVoid = k.make<arith::CmpFOp>(
      op.getZeroesNaN() ? arith::CmpFPredicate::ULT : arith::CmpFPredicate::OLT,
      total, k.real(k.getF32Type(), 0.5));
  k.when(isVoid,
         [&] { row.assign([&](Int, const Span &) { return number(0); }); });
  k.store(k.select(isVoid, one, k.make<arith::DivFOp>(one, total)),
          k.workspace + scalesAt + r);
}

void Head::mix(Int first, int64_t count, Int column, ArrayRef<Span> spans) {
  const Memory &value = k.memoryOf(op.getValue());
  SmallVector<Ptr> rows;
  for (int64_t r = 0; r < count; ++r)
    rows.push_back(scoresOf(r));
  Tile tile(k, index, first, column, count, spans);
  tile.accumulate(rows, 1, value.at(ofKey(k(0), column)),
                  value.stride(rank - 2), keys);

  std::vector<Kernel::Piece> pieces;
  for (int64_t r = 0; r < count; ++r) {
    Value scale =
        k.vector.spread(k.load(k.getF32Type(), k.workspace + scalesAt + r));
    for (auto [v, span] : llvm::enumerate(spans))
      pieces.push_back({k.make<arith::MulFOp>(tile.sum(r, v), scale),
                        ofQuery(first + r, {column + v * span.width, 1}),
                        span});
  }
  k.finishPieces(pieces);
}

void Head::attend(Int first, int64_t count) {
  score(first, count);
  k.loop(0, count, 1, [&](Int r) { weigh(first + r, r); });
  int64_t size = shapeOf(op.getValue()).back().constantTerm(),
          whole = size / width * width;
  k.loop(0, whole, width, [&](Int column) {
    mix(first, count, column, SmallVector<Span>(attentionVectors, k.vector));
  });
  SmallVector<Span> rest;
  for (int64_t column = whole; column < size; column += k.vector.width)
    rest.push_back(k.vector.first(size - column));
  if (!rest.empty())
    mix(first, count, k(whole), rest);
}

namespace {

class AttentionRows : public CpuStrategy {
public:
  explicit AttentionRows(const Machine &machine)
      : CpuStrategy("attention.rows", AttentionOp::getOperationName(),
                    /*priority=*/10, machine) {}

  std::optional<std::string> obstacle(Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    if (op.getPastKey() || op.getCos())
      return "it has a cache or a rotary embedding inside";
    if (!shapeOf(op.getValue()).back().isStatic())
      return "the size of a value is not static";
    return unlessF32(op);
  }

  /// The queries in a tile.
  SmallVector<int64_t> adopt(Operation *, Goal) const override {
    return {machine.registers >= 32 ? 8 : 6};
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand != cast<AttentionOp>(operand.getOwner()).getValueMutable())
      return {};
    return {axesBetween(0, typeOf(operand.get()).getRank())};
  }

  int64_t vectorAxis(Operation *op) const override {
    return typeOf(op->getResult(0)).getRank() - 1;
  }

  Size workspace(Operation *op) const override {
    return AttentionPlan(cast<AttentionOp>(op), machine).floats * sizeof(float);
  }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    AttentionPlan plan(op, machine);
    int64_t perTask = llvm::alignTo(queriesPerTask, plan.height);
    Size blocks = ceilDiv(plan.queries, perTask);
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Head head(k, op, task / blocks);
      k.when(equal(min(task - k.begin, task % blocks), 0),
             [&] { head.transposeKeys(); });
      Int from = task % blocks * perTask,
          to = min(from + perTask, plan.queries);
      Int whole = to - (to - from) % plan.height;
      k.loop(from, whole, plan.height,
             [&](Int first) { head.attend(first, plan.height); });
      k.loop(whole, to, 1, [&](Int query) { head.attend(query, 1); });
    });
    Size heads = product(shapeOf(op.getQuery()).drop_back(2));
    return {heads * blocks, floorDiv(heads * (plan.queries + machine.lanes) *
                                         plan.keys * plan.depth,
                                     machine.lanes)};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createAttentionRows(const Machine &machine) {
  return std::make_unique<AttentionRows>(machine);
}

} // namespace onnxc::cpu
