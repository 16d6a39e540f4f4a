// Attention with an online softmax. A block has 64 queries of one head, 16 for
// each warp, and walks the keys a tile at a time:
//
//   scores = queries x keys                     in registers
//   weights = exp(scores - running maximum)     into shared memory
//   result = result * correction + weights x values
//
// so neither the scores nor the weights ever reach global memory.

#include "targets/Common/Attention.h"
#include "targets/CUDA/Strategies/Fragments.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/ThreadTeam.h"

namespace onnxc::cuda {

using graph::AttentionOp, graph::Combiner;

constexpr int64_t attentionWarps = 4, queriesPerBlock = 16 * attentionWarps,
                  maxHeadSize = 128;

/// The size of a head, rounded up to the K of an `mma`.
static int64_t paddedSizeOf(Value tensor) {
  return std::max<int64_t>(
             llvm::divideCeilSigned(shapeOf(tensor).back().constantTerm(), 16),
             1) *
         16;
}

namespace {

class QueryBlock : AttentionHead {
public:
  QueryBlock(Kernel &k, AttentionOp op, Int head, Int firstQuery);
  void emit(int64_t keysPerTile);

private:
  Factor factorOf(Value tensor, bool isTransposed);
  Formula scoreAt(Value product, Int query, Int key);
  void softmaxStep(Fragments &scores, Int firstKey, int64_t half,
                   const SharedMatrix &weights, Value &max, Value &weightSum);
  void finish(ArrayRef<Value> weightSums);

  Kernel &k;
  Int firstQuery;
  /// The four threads that hold the sums of one row of a fragment.
  ThreadTeam rowTeam;
  Type factorType;
  Fragments result;
};

} // namespace

QueryBlock::QueryBlock(Kernel &k, AttentionOp op, Int head, Int firstQuery)
    : AttentionHead(k, op, head), k(k), firstQuery(firstQuery), rowTeam(k, 4),
      factorType(factorTypeOf(op, k.gpu)),
      result(k, factorType, queriesPerBlock, paddedSizeOf(op.getValue()),
             attentionWarps, 1) {}

/// The rows are the tokens and K is the features, or the reverse if transposed.
Factor QueryBlock::factorOf(Value tensor, bool isTransposed) {
  int64_t tokenAxis = rank - 2, featureAxis = rank - 1;
  auto locate = [=, this](Int row, Int step) {
    Int token = isTransposed ? step : row, feature = isTransposed ? row : step;
    return Factor::Element{tensor == op.getQuery() ? ofQuery(token, feature)
                                                   : ofKey(token, feature),
                           (token < shapeOf(tensor)[tokenAxis]) &
                               (feature < shapeOf(tensor)[featureAxis])};
  };
  return isTransposed ? Factor{tensor, {featureAxis}, {tokenAxis}, locate}
                      : Factor{tensor, {tokenAxis}, {featureAxis}, locate};
}

/// A tile may reach past the last query and the last key. Such keys get no
/// weight.
Formula QueryBlock::scoreAt(Value product, Int query, Int key) {
  auto readMask = [&](Value mask) {
    Point point = ofQuery(min(query, queries - 1), min(key, keys - 1));
    return Formula(k, k.element(mask, point, k.vector).value);
  };
  Formula x = scoreOf(scaled({k, product}), readMask);
  return {k, k.select(key < keys, x, x.like(-HUGE_VAL))};
}

/// One step of the online softmax, for one of the thread's two rows.
/// `weightSum` is the sum of this thread's own weights.
void QueryBlock::softmaxStep(Fragments &scores, Int firstKey, int64_t half,
                             const SharedMatrix &weights, Value &max,
                             Value &weightSum) {
  auto forEachInRow = [&](Fragments &tile,
                          function_ref<void(Value &, Int column)> body) {
    for (int64_t n = 0; n < tile.width; ++n)
      for (int64_t i : {2 * half, 2 * half + 1})
        body(tile.sum(0, n, i), tile.columnOf(n, i));
  };
  Int row = scores.rowOf(0, 2 * half);
  Formula previousMax(k, max), laneMax = previousMax;
  forEachInRow(scores, [&](Value &score, Int column) {
    score = scoreAt(score, firstQuery + row, firstKey + column);
    laneMax = OnlineSoftmaxStep::maxWith(laneMax, {k, score});
  });

  OnlineSoftmaxStep step(rowTeam, previousMax, laneMax,
                         /*gain=*/laneMax.like(1.0));
  max = step.max();
  weightSum = step.correction() * Formula(k, weightSum);
  forEachInRow(result, [&](Value &sum, Int) {
    sum = step.correction() * Formula(k, sum);
  });
  forEachInRow(scores, [&](Value &score, Int column) {
    Formula weight = step.weightOf({k, score});
    weightSum = weight + Formula(k, weightSum);
    k.store(weight, weights.at(row, column));
  });
}

void QueryBlock::finish(ArrayRef<Value> weightSums) {
  for (int64_t half : {0, 1}) {
    Formula weightSum(
        k, rowTeam.allReduce(Combiner::Sum, k.getF32Type(), weightSums[half]));
    for (int64_t n = 0; n < result.width; ++n)
      for (int64_t i : {2 * half, 2 * half + 1})
        result.sum(0, n, i) = resultOf({k, result.sum(0, n, i)}, weightSum);
  }
  Size size = shapeOf(op.getValue()).back();
  Span span(k, provedMultiple(size, 4) ? 4 : 1);
  result.forEachResult(span, [&](Int row, Int column, Value sums) {
    k.when((firstQuery + row < queries) & (column < size), [&] {
      k.finishPieces(
          {{sums, ofQuery(firstQuery + row, span.from(column)), span}});
    });
  });
}

void QueryBlock::emit(int64_t keysPerTile) {
  constexpr int64_t threads = attentionWarps * warpSize;
  int64_t headSize = paddedSizeOf(op.getQuery());
  Type sharedType = sharedTypeOf(factorType);
  Factor query = factorOf(op.getQuery(), false),
         key = factorOf(op.getKey(), false),
         value = factorOf(op.getValue(), true);
  SharedMatrix queryTile(k, sharedType, queriesPerBlock, headSize,
                         query.isKContiguous(k)),
      keyTile(k, sharedType, keysPerTile, headSize, key.isKContiguous(k)),
      valueTile(k, sharedType, paddedSizeOf(op.getValue()), keysPerTile,
                value.isKContiguous(k)),
      weights(k, sharedType, queriesPerBlock, keysPerTile,
              /*isKContiguous=*/true);
  queryTile.fill(query, firstQuery, k(0), threads);
  commitCopies(k);

  // The loop carries the maximum and the sum of weights for each of the
  // thread's two rows, and then the result.
  Value lowest = k.real(k.getF32Type(), OnlineSoftmaxStep::initialMax),
        zero = k.real(k.getF32Type(), 0);
  State carried{lowest, lowest, zero, zero};
  llvm::append_range(carried, result.sums);
  auto sums = [&] { return MutableArrayRef<Value>(carried).drop_front(4); };
  k.loop(0, keys, keysPerTile, carried, [&](Int firstKey) {
    llvm::copy(sums(), result.sums.begin());
    k.barrier();
    keyTile.fill(key, firstKey, k(0), threads);
    commitCopies(k);
    valueTile.fill(value, k(0), firstKey, threads);
    commitCopies(k);

    waitForCopies(k, 1);
    Fragments scores(k, factorType, queriesPerBlock, keysPerTile,
                     attentionWarps, 1);
    scores.multiply(queryTile, keyTile);
    for (int64_t half : {0, 1})
      softmaxStep(scores, firstKey, half, weights, carried[half],
                  carried[2 + half]);
    waitForCopies(k, 0);
    result.multiply(weights, valueTile);
    llvm::copy(result.sums, sums().begin());
  });
  waitForCopies(k, 0); // With no keys, the queries may still be in flight.
  llvm::copy(sums(), result.sums.begin());
  finish(ArrayRef(carried).slice(2, 2));
}

namespace {

struct AttentionVariant {
  int64_t keysPerTile = 16;

  void forEachField(auto visit) { visit("keys_per_tile", keysPerTile); }
};

class AttentionTiles : public CudaStrategy {
public:
  explicit AttentionTiles(const Gpu &gpu)
      : CudaStrategy("cuda.attention.tiles", AttentionOp::getOperationName(),
                     /*priority=*/10, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    for (const Size &size :
         {shapeOf(op.getQuery()).back(), shapeOf(op.getValue()).back()})
      if (!size.isStatic() || !provedAtMost(size, maxHeadSize))
        return "the size of a head is not static, or too large";
    return unlessF32(op);
  }

  /// A tile has as many keys as shared memory and the registers can hold.
  SmallVector<Variant> variants(Operation *anchor, Goal) const override {
    auto op = cast<AttentionOp>(anchor);
    Type sharedType = sharedTypeOf(factorTypeOf(op, gpu));
    int64_t headSize = paddedSizeOf(op.getQuery()),
            size = paddedSizeOf(op.getValue());
    auto bytesFor = [&](int64_t tile) {
      return SharedMatrix::bytesFor(sharedType, queriesPerBlock, headSize) +
             SharedMatrix::bytesFor(sharedType, tile, headSize) +
             SharedMatrix::bytesFor(sharedType, size, tile) +
             SharedMatrix::bytesFor(sharedType, queriesPerBlock, tile);
    };
    int64_t tile = isHalf(sharedType) && size <= 64 ? 64 : 32;
    while (tile > 16 && bytesFor(tile) > gpu.sharedBytes())
      tile /= 2;
    return {AttentionVariant{.keysPerTile = tile}};
  }

  int64_t vectorAxis(Operation *op) const override {
    return typeOf(op->getResult(0)).getRank() - 1;
  }

  Grid emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    ArrayRef<Size> shape = shapeOf(op.getQuery());
    Size blocks = ceilDiv(shape.drop_back().back(), queriesPerBlock);
    QueryBlock(k, op, k.block / blocks, k.block % blocks * queriesPerBlock)
        .emit(variantOf<AttentionVariant>(op).keysPerTile);
    return {product(shape.drop_back(2)) * blocks, attentionWarps * warpSize};
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createAttentionTiles(const Gpu &gpu) {
  return std::make_unique<AttentionTiles>(gpu);
}

} // namespace onnxc::cuda
