// Attention with an online softmax. A block has 64 queries of one head, 16 for
// each warp, and walks the keys a tile at a time:
//
//   scores = queries x keys                     in registers
//   weights = exp(scores - running maximum)     there too, if they are halves
//   result = result * correction + weights x values
//
// so neither the scores nor the weights ever reach global memory.

#include "targets/Common/Attention.h"
#include "lib/Support/ElementType.h"
#include "targets/CUDA/Strategies/Fragments.h"
#include "targets/CUDA/Strategies/Pipeline.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/ThreadTeam.h"

namespace onnxc::cuda {

using graph::AttentionOp, graph::Combiner;

constexpr int64_t attentionWarps = 4, queriesPerBlock = 16 * attentionWarps,
                  maxHeadSize = 128;

constexpr int64_t attentionThreads = attentionWarps * warpSize;

static int64_t roundedHeadSize(Value tensor, int64_t unit) {
  return unit *
         std::max<int64_t>(llvm::divideCeilSigned(
                               shapeOf(tensor).back().constantTerm(), unit),
                           1);
}

/// The size of a head in shared memory: whole fragments, or whole swizzles.
static int64_t paddedSizeOf(Value tensor, const Microkernel &microkernel) {
  return roundedHeadSize(tensor,
                         microkernel.scope == Microkernel::WarpGroup ? 64 : 16);
}

namespace {

struct AttentionVariant {
  int64_t keysPerTile = 16, stages = 1;

  void forEachField(auto visit) {
    visit("keys_per_tile", keysPerTile);
    visit("stages", stages);
  }
};

class QueryBlock : AttentionHead {
public:
  QueryBlock(Kernel &k, AttentionOp op, Int head, Int firstQuery);
  void emit(AttentionVariant variant);

private:
  Factor factorOf(Value tensor, bool isTransposed);
  Formula maskAt(Value mask, Int query, Int key);
  Int countTiles(int64_t keysPerTile);
  void softmaxStep(Fragments &scores, Int firstKey, int64_t half, Value &max,
                   Value &weightSum);
  void addValues(Fragments &weights, const SharedMatrix &values);
  void finish(ArrayRef<Value> weightSums);

  Kernel &k;
  Int firstQuery;
  /// The four threads that hold the sums of one row of a fragment.
  ThreadTeam rowTeam;
  const Microkernel &microkernel;
  Fragments result;
};

} // namespace

QueryBlock::QueryBlock(Kernel &k, AttentionOp op, Int head, Int firstQuery)
    : AttentionHead(k, op, head), k(k), firstQuery(firstQuery), rowTeam(k, 4),
      microkernel(microkernelFor(op, k.gpu)),
      result(k, microkernel, queriesPerBlock,
             paddedSizeOf(op.getValue(), microkernel), attentionWarps, 1) {}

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
  Point head = {locate(k(0), k(0)).point.front()};
  return isTransposed
             ? Factor{tensor, {featureAxis}, {tokenAxis}, locate, head}
             : Factor{tensor, {tokenAxis}, {featureAxis}, locate, head};
}

/// A tile may reach past the last query and the last key.
Formula QueryBlock::maskAt(Value mask, Int query, Int key) {
  Point point = ofQuery(min(query, queries - 1), min(key, keys - 1));
  return {k, k.element(mask, point, k.vector).value};
}

/// Leaves out the last tiles as far as the masks hide all of them from this
/// block, as a causal mask does half of the time.
Int QueryBlock::countTiles(int64_t keysPerTile) {
  bool keepHides = op.getKeep() && op.getFill() == -HUGE_VAL;
  State count{k(ceilDiv(keys, keysPerTile))};
  if (!keepHides && !op.getBias())
    return k.wrap(count[0]);
  k.repeat(count, [&] {
    Int last = k.wrap(count[0]) - 1;
    State isSeen{k.i32(0)};
    k.when(last >= 0, isSeen, [&] {
      // Unrolled, so that all loads of the masks are in flight together.
      Int key = last * keysPerTile + k.thread % keysPerTile;
      Value seen = k.integer(k.getI1Type(), 0);
      for (int64_t row = 0; row < queriesPerBlock;
           row += attentionThreads / keysPerTile) {
        Formula score =
            scoreOf({k, k.real(k.getF32Type(), 0)}, [&](Value mask) {
              return maskAt(mask, firstQuery + k.thread / keysPerTile + row,
                            key);
            });
        seen = k.select(score.equals(-HUGE_VAL), seen, k.trueValue());
      }
      isSeen[0] = k.select(seen, k.i32(1), k.i32(0));
    });
    k.ptx("{ .reg .pred seen; setp.ne.u32 seen, $0, 0; bar.red.or.pred seen, "
          "0, seen; "
          "selp.u32 $0, 1, 0, seen; }",
          {}, isSeen);
    Int isHidden = (last >= 0) & k.wrap(Formula(k, isSeen[0]).equals(0));
    count[0] = k.select(isHidden, last, count[0]);
    return isHidden;
  });
  return k.wrap(count[0]);
}

/// One step of the online softmax, for one of the thread's two rows.
/// The scores become weights, and `weightSum` is the sum of this thread's own.
void QueryBlock::softmaxStep(Fragments &scores, Int firstKey, int64_t half,
                             Value &max, Value &weightSum) {
  auto forEachInRow = [&](Fragments &tile,
                          function_ref<void(Value &, Int column)> body) {
    for (int64_t n = 0; n < tile.width; ++n)
      for (int64_t i : {2 * half, 2 * half + 1})
        body(tile.sum(0, n, i), tile.columnOf(n, i));
  };
  Int row = scores.rowOf(0, 2 * half);
  Formula previousMax(k, max), laneMax = previousMax;
  forEachInRow(scores, [&](Value &score, Int column) {
    Formula x = scoreOf(scaled({k, score}), [&](Value mask) {
      return maskAt(mask, firstQuery + row, firstKey + column);
    });
    score = provedMultiple(keys, 8 * scores.width)
                ? x
                : k.select(firstKey + column < keys, x, x.like(-HUGE_VAL));
    laneMax = OnlineSoftmaxStep::maxWith(laneMax, {k, score});
  });

  OnlineSoftmaxStep step(rowTeam, previousMax, laneMax,
                         /*gain=*/laneMax.like(1.0));
  max = step.max();
  weightSum = step.correction() * Formula(k, weightSum);
  forEachInRow(result, [&](Value &sum, Int) {
    sum = step.correction() * Formula(k, sum);
  });
  forEachInRow(scores, [&](Value &score, Int) {
    score = step.weightOf({k, score});
    weightSum = Formula(k, score) + Formula(k, weightSum);
  });
}

/// Floats of 32 bits go through shared memory, where a warp has rows of its
/// own.
void QueryBlock::addValues(Fragments &weights, const SharedMatrix &values) {
  if (microkernel.takesHalves()) {
    result.multiply(weights, values);
    return result.finish();
  }
  SharedMatrix tile(k, microkernel, {}, queriesPerBlock, values.kSize);
  for (int64_t n = 0; n < weights.width; ++n)
    for (int64_t i = 0; i < 4; ++i)
      k.store(weights.sum(0, n, i),
              tile.at(weights.rowOf(0, i), weights.columnOf(n, 0)) + i % 2);
  k.ptx("bar.warp.sync -1;");
  result.multiply(tile, values, values.kSize);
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

void QueryBlock::emit(AttentionVariant variant) {
  auto [keysPerTile, stages] = variant;
  int64_t headSize = paddedSizeOf(op.getQuery(), microkernel);
  SharedMatrix queryTile(k, microkernel, factorOf(op.getQuery(), false),
                         queriesPerBlock, headSize),
      keyTile(k, microkernel, factorOf(op.getKey(), false), keysPerTile,
              headSize, stages),
      valueTile(k, microkernel, factorOf(op.getValue(), true),
                paddedSizeOf(op.getValue(), microkernel), keysPerTile, stages);
  Pipeline ofQueries(
      k, {{&queryTile, [&](Int) { return std::pair(firstQuery, k(0)); }}}, k(1),
      /*stages=*/1, attentionThreads);
  Pipeline ofKeys(
      k,
      {{&keyTile,
        [&](Int index) { return std::pair(index * keysPerTile, k(0)); }},
       {&valueTile,
        [&](Int index) { return std::pair(k(0), index * keysPerTile); }}},
      countTiles(keysPerTile), stages, attentionThreads);

  // The loop carries the maximum and the sum of weights for each of the
  // thread's two rows, and then the result.
  Value lowest = k.real(k.getF32Type(), OnlineSoftmaxStep::initialMax),
        zero = k.real(k.getF32Type(), 0);
  State carried{lowest, lowest, zero, zero};
  llvm::append_range(carried, result.sums);
  auto sums = [&] { return MutableArrayRef<Value>(carried).drop_front(4); };
  auto attend = [&](Int index) {
    llvm::copy(sums(), result.sums.begin());
    Fragments scores(k, microkernel, queriesPerBlock, keysPerTile,
                     attentionWarps, 1);
    scores.multiply(queryTile, keyTile.stage(index % stages),
                    roundedHeadSize(op.getQuery(), 16));
    scores.finish();
    for (int64_t half : {0, 1})
      softmaxStep(scores, index * keysPerTile, half, carried[half],
                  carried[2 + half]);
    addValues(scores, valueTile.stage(index % stages));
    llvm::copy(result.sums, sums().begin());
  };
  ofQueries.run(carried, [&](Int) { ofKeys.run(carried, attend); });
  llvm::copy(sums(), result.sums.begin());
  finish(ArrayRef(carried).slice(2, 2));
}

namespace {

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
    if (op.getKeyScales() || op.getValueScales())
      return "the cache is quantized";
    return unlessF32(op);
  }

  /// A tile has as many keys as shared memory and the registers can hold.
  SmallVector<Variant> variants(Operation *anchor, Goal) const override {
    auto op = cast<AttentionOp>(anchor);
    const Microkernel &microkernel = microkernelFor(op, gpu);
    int64_t headSize = paddedSizeOf(op.getQuery(), microkernel),
            size = paddedSizeOf(op.getValue(), microkernel);
    auto fits = [&](AttentionVariant own) {
      int64_t weights = microkernel.takesHalves() ? 0 : own.keysPerTile;
      return (queriesPerBlock * (headSize + weights) +
              own.stages * own.keysPerTile * (headSize + size)) *
                     byteWidth(microkernel.elementType(op.getContext())) +
                 4 * sharedAlignment <=
             gpu.sharedBytes();
    };
    bool isWide = microkernel.scope == Microkernel::WarpGroup ||
                  (microkernel.takesHalves() && size <= 64);
    for (AttentionVariant own :
         {AttentionVariant{isWide ? 64 : 32, 2}, {32, 1}})
      if (fits(own))
        return {own};
    return {AttentionVariant{16, 1}};
  }

  StringRef microkernelNameOf(Operation *op) const override {
    return microkernelFor(op, gpu).name;
  }

  int64_t vectorAxis(Operation *op) const override {
    return typeOf(op->getResult(0)).getRank() - 1;
  }

  Grid emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    ArrayRef<Size> shape = shapeOf(op.getQuery());
    Size blocks = ceilDiv(shape.drop_back().back(), queriesPerBlock);
    QueryBlock(k, op, k.block / blocks, k.block % blocks * queriesPerBlock)
        .emit(variantOf<AttentionVariant>(op));
    return {product(shape.drop_back(2)) * blocks, attentionThreads};
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createAttentionTiles(const Gpu &gpu) {
  return std::make_unique<AttentionTiles>(gpu);
}

} // namespace onnxc::cuda
