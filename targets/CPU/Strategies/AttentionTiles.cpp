// Attention with an online softmax. A task has a few vectors of queries, one
// query to a lane, and walks the keys a block at a time:
//
//   scores = keys x queries
//   weights = exp(scores - the highest so far)
//   result = result * correction + transpose(values) x weights
//
// That way round, neither keys nor values are transposed, and the softmax never
// looks across lanes. A task has several such tiles of queries, which take
// turns at each block while it is in the nearest cache.
//
// For a microkernel that multiplies bf16, each of the four factors is rounded
// on its way through the workspace, and two neighbours along K share a word.

#include "lib/Support/ElementType.h"
#include "targets/CPU/Strategies/AttentionWorkspace.h"
#include "targets/CPU/Strategies/Transpose.h"

#include <numeric>

namespace onnxc::cpu {

namespace {

class QueryVectors : Head, AttentionLines {
public:
  /// `slot` counts the tiles of the task.
  QueryVectors(const Head &head, const AttentionLines &lines, Int slot,
               Int first, int64_t vectors)
      : Head(head), AttentionLines(lines), first(first), vectors(vectors),
        height(
            std::min<int64_t>((k.machine.registers - 4) / vectors / 6 * 6, 12)),
        topAt(slot * perTile + tilesAt), oldTopAt(topAt + 1),
        totalAt(topAt + 2), correctionAt(topAt + 3), resultAt(topAt + ownLines),
        queriesAt(resultAt + valuePitch) {}

  void start();
  void attend(Int firstKey, const Size &count, Formula gain,
              Value areValuesFinite);
  Formula hasOverflowed() const;
  void finish();

private:
  Ptr at(const IntOperand &line, const IntOperand &v = 0) const {
    return k.workspace + k(line) * width + k(v) * k.vector.width;
  }
  Formula get(const IntOperand &line, const IntOperand &v) const {
    return {k, k.vector.load(at(line, v))};
  }
  void set(const IntOperand &line, const IntOperand &v, Value value) const {
    k.vector.store(value, at(line, v));
  }
  void bringIn(const Size &count, const IntOperand &line,
               function_ref<Value(Int query, Int column, const Span &)> read);
  bool differsByQuery(Value mask) const {
    return mask && k.memoryOf(mask).stride(rank - 2) != 0;
  }
  Formula maskAt(Value mask, Int query, Lanes key, const Span &span);
  void inTiles(const Size &rows, function_ref<void(Int, Tile &)> body);

  void pairUp(const IntOperand &line, const Size &count);
  /// Adds `count` products. The stride counts words.
  void accumulate(Tile &tile, ArrayRef<Ptr> rows, const Size &stride, Ptr lines,
                  const Size &count) const {
    tile.accumulateWords(rows, stride, takesPairs ? asWords(lines) : lines,
                         width, ceilDiv(count, microkernel->kStep));
  }

  std::pair<Formula, Formula> surveyMask(Int firstKey, const Size &count);
  void score(Int firstKey, const Size &count, Value hidesAny);
  void weigh(const Size &count, Formula gain);
  void mix(Int firstKey, const Size &count);

  Int first;
  int64_t vectors, height;
  Int topAt, oldTopAt, totalAt, correctionAt, resultAt, queriesAt;
};

} // namespace

/// Makes half as many lines of words from these lines of floats, in place.
void QueryVectors::pairUp(const IntOperand &line, const Size &count) {
  k.loop(0, count, 2, [&](Int i) {
    for (int64_t v = 0; v < vectors; ++v) {
      Value second = k.select(i + 1 < count,
                              get(min(i + 1, count - 1) + line, v), number(0));
      k.vector.store(pairOf(k, get(i + line, v), second),
                     asWords(at(i / 2 + line, v)));
    }
  });
}

/// Transposes so many columns of each query's row into lines.
void QueryVectors::bringIn(const Size &count, const IntOperand &line,
                           function_ref<Value(Int, Int, const Span &)> read) {
  k.loop(0, vectors, 1, [&](Int v) {
    Int query = first + v * k.vector.width;
    k.loop(0, count, k.vector.width, [&](Int column) {
      transposeSquare(
          k, k.getF32Type(), k(k.vector.width),
          [&](Int i, const Span &span) {
            return read(min(query + i, queries - 1), column, span);
          },
          provedMultiple(count, k.vector.width) ? k(k.vector.width)
                                                : count - column,
          [&](Int i, Value value, const Span &) {
            set(column + i + line, v, value);
          });
    });
  });
}

Formula QueryVectors::maskAt(Value mask, Int query, Lanes key,
                             const Span &span) {
  return {k, span.spread(k.element(mask, ofQuery(query, key), span))};
}

/// Covers the rows with tiles. What is left gets an exact one if it is static.
void QueryVectors::inTiles(const Size &rows,
                           function_ref<void(Int, Tile &)> body) {
  auto cover = [&](const Size &from, const Size &to, int64_t step) {
    k.loop(from, to, step, [&](Int row) {
      Tile tile(k, microkernel, step, SmallVector<Span>(vectors, k.vector));
      body(row, tile);
    });
  };
  Size whole = floorDiv(rows, height) * height;
  cover(0, whole, height);
  if (whole != rows)
    cover(whole, rows, (rows - whole).asStatic().value_or(1));
}

/// Whether the boolean mask keeps any of a block's scores, and whether it hides
/// any.
std::pair<Formula, Formula> QueryVectors::surveyMask(Int firstKey,
                                                     const Size &count) {
  Span bytes(k, std::gcd<int64_t>(count.constantTerm(), 16));
  Value none = bytes.spread(k.integer(k.getI1Type(), 0));
  State seen{none, none};
  k.loop(first, min(first + vectors * k.vector.width, queries), 1, seen,
         [&](Int query) {
           bytes.each(0, count, seen, [&](Int key, const Span &span) {
             Formula isKept =
                 maskAt(op.getKeep(), query, {firstKey + key, 1}, span);
             seen = {isKept | Formula(k, seen[0]),
                     (isKept ^ 1) | Formula(k, seen[1])};
           });
         });
  return {{k, k.anyOf(seen[0])}, {k, k.anyOf(seen[1])}};
}

/// Under a causal mask most blocks are kept or hidden whole. A hidden one adds
/// nothing, unless a value is not finite: zero times that is NaN.
void QueryVectors::attend(Int firstKey, const Size &count, Formula gain,
                          Value areValuesFinite) {
  Value isNeeded = k.trueValue(), hidesAny = k.trueValue();
  if (differsByQuery(op.getKeep()) && k.hasSimd && count.isStatic()) {
    auto [keeps, hides] = surveyMask(firstKey, count);
    hidesAny = hides;
    if (areValuesFinite)
      isNeeded = keeps | (Formula(k, areValuesFinite) ^ 1);
  }
  k.when(isNeeded, [&] {
    score(firstKey, count, hidesAny);
    weigh(count, gain);
    mix(firstKey, count);
  });
}

/// The workspace holds floats, so a boolean becomes zero or one.
void QueryVectors::score(Int firstKey, const Size &count, Value hidesAny) {
  auto bringInMask = [&](Value mask, int64_t line) {
    bringIn(count, line, [&](Int query, Int key, const Span &span) {
      Formula x = maskAt(mask, query, {firstKey + key, 1}, span);
      return x.element().isF32() ? x : number(0).unless(x, 1);
    });
  };
  if (differsByQuery(op.getKeep())) {
    k.when(hidesAny, [&] { bringInMask(op.getKeep(), keepAt); });
    k.when(Formula(k, hidesAny) ^ 1, [&] {
      k.loop(0, count, 1, [&](Int key) {
        for (int64_t v = 0; v < vectors; ++v)
          set(key + keepAt, v, number(1));
      });
    });
  }
  if (differsByQuery(op.getBias()))
    bringInMask(op.getBias(), biasAt);

  const Memory &memory = k.memoryOf(op.getKey());
  inTiles(count, [&](Int row, Tile &tile) {
    auto rows = llvm::map_to_vector(llvm::seq(tile.height), [&](int64_t r) {
      if (copiesKeys(memory))
        return at(keysAt) + (row + r) * (keyLength / microkernel->kStep);
      return memory.at(ofKey(firstKey + row, k(0))) +
             memory.stride(rank - 2) * r;
    });
    accumulate(tile, rows, copiesKeys(memory) ? 1 : memory.stride(rank - 1),
               at(queriesAt), headSize);
    for (int64_t v = 0; v < vectors; ++v) {
      Formula top = get(topAt, v);
      for (int64_t r = 0; r < tile.height; ++r) {
        auto readMask = [&](Value mask) {
          if (!differsByQuery(mask))
            return maskAt(mask, first, firstKey + row + r, k.vector);
          return mask == op.getKeep() ? get(keepAt + row + r, v) > 0
                                      : get(biasAt + row + r, v);
        };
        Formula x = scoreOf({k, tile.sum(r, v)}, readMask);
        set(scoresAt + row + r, v, x);
        top = OnlineSoftmaxStep::maxWith(top, x);
      }
      set(topAt, v, top);
    }
  });
}

void QueryVectors::weigh(const Size &count, Formula gain) {
  SmallVector<OnlineSoftmaxStep> steps;
  State totals;
  for (int64_t v = 0; v < vectors; ++v) {
    const OnlineSoftmaxStep &step = steps.emplace_back(
        SingleLane(k.vector), get(oldTopAt, v), get(topAt, v), gain);
    set(correctionAt, v, step.correction());
    set(oldTopAt, v, step.max());
    totals.push_back(get(totalAt, v) * step.correction());
  }
  auto weighKeys = [&](const Size &from, const Size &to, int64_t together) {
    k.loop(from, to, together, totals, [&](Int key) {
      SmallVector<Formula> weights;
      k.interleave(together * vectors, [&](size_t i) {
        weights.push_back(steps[i % vectors].weightOf(
            get(key + i / vectors + scoresAt, i % vectors)));
      });
      for (auto [i, weight] : llvm::enumerate(weights)) {
        set(key + i / vectors + scoresAt, i % vectors, weight);
        totals[i % vectors] = weight + Formula(k, totals[i % vectors]);
      }
    });
  };
  int64_t together =
      llvm::divideCeilSigned(k.machine.vectorsInFlight(), vectors);
  Size whole = floorDiv(count, together) * together;
  weighKeys(0, whole, together);
  weighKeys(whole, count, 1);
  for (auto [v, total] : llvm::enumerate(totals))
    set(totalAt, v, total);
  if (takesPairs)
    pairUp(scoresAt, count);
}

/// If few queries share a block, each tile meanwhile fetches one line of each
/// key, or value, of the next.
void QueryVectors::mix(Int firstKey, const Size &count) {
  const Memory &key = k.memoryOf(op.getKey()),
               &value = k.memoryOf(op.getValue());
  inTiles(size, [&](Int row, Tile &tile) {
    SmallVector<Ptr> rows;
    for (int64_t r = 0; r < tile.height; ++r) {
      rows.push_back(at(valuesAt) + row + r);
      for (int64_t v = 0; v < vectors; ++v)
        tile.sum(r, v) = get(resultAt + row + r, v) * get(correctionAt, v);
    }
    if (key.layout == value.layout && key.base.element == value.base.element &&
        queries.typical() < 4 * width) {
      Int turn = row / height,
          d = min(turn / 2 * (cacheLine / sizeof(float)), size - 1);
      Point next = ofKey(firstKey + block, d);
      Value line = k.select(equal(turn % 2, 0), key.at(next).address,
                            value.at(next).address);
      tile.prefetch(k.pointer(line, k.getI8Type()),
                    key.stride(rank - 2) * byteWidth(key.base.element),
                    /*isSparse=*/true);
    }
    accumulate(tile, rows, valuePitch, at(scoresAt), count);
    tile.store(at(resultAt + row), width);
  });
}

void QueryVectors::finish() {
  k.loop(0, vectors, 1, [&](Int v) {
    Int query = first + v * k.vector.width;
    Formula total = get(totalAt, v);
    k.loop(0, size, k.vector.width, [&](Int column) {
      Span span =
          size % k.vector.width ? k.vector.first(size - column) : k.vector;
      transposeBlock(
          k, k.getF32Type(), size - column,
          [&](Int i) { return resultOf(get(resultAt + column + i, v), total); },
          queries - query,
          [&](Int i, Value value) {
            k.finishPieces({{value, ofQuery(query + i, {column, 1}), span}});
          });
    });
  });
}

void QueryVectors::start() {
  bringIn(headSize, queriesAt, [&](Int query, Int d, const Span &span) {
    Lanes elements = k.element(op.getQuery(), ofQuery(query, {d, 1}), span);
    return scaled({k, span.spread(elements)});
  });
  if (takesPairs)
    pairUp(queriesAt, headSize);
  for (int64_t v = 0; v < vectors; ++v) {
    set(topAt, v, number(OnlineSoftmaxStep::initialMax));
    set(oldTopAt, v, number(OnlineSoftmaxStep::initialMax));
    set(totalAt, v, number(0));
    k.loop(0, size, 1, [&](Int d) { set(resultAt + d, v, number(0)); });
  }
}

Formula QueryVectors::hasOverflowed() const {
  Formula any(k, overflows(at(resultAt), size, width));
  for (int64_t v = 1; v < vectors; ++v)
    any = any | Formula(k, overflows(at(resultAt, v), size, width));
  return any;
}

/// Attends with so many tiles of queries, from this vector of them on.
static void emitQueryTiles(Head &head, const AttentionLines &lines,
                           Int firstVector, Int tiles, int64_t vectors) {
  Kernel &k = head.k;
  State none;
  auto eachTile = [&](State &state, function_ref<void(QueryVectors &)> body) {
    k.loop(0, tiles, 1, state, [&](Int slot) {
      QueryVectors tile(head, lines, slot,
                        (firstVector + slot * vectors) * k.vector.width,
                        vectors);
      body(tile);
    });
  };
  head.withGain([&](Formula gain) {
    eachTile(none, [](QueryVectors &tile) { tile.start(); });
    auto attend = [&](Int firstKey, const Size &count) {
      stageBlock(head, lines, firstKey, count);
      Value areFinite = checkValues(head, firstKey, count);
      eachTile(none, [&](QueryVectors &tile) {
        tile.attend(firstKey, count, gain, areFinite);
      });
    };
    Size whole = floorDiv(head.keys, lines.block) * lines.block;
    k.loop(0, whole, lines.block,
           [&](Int firstKey) { attend(firstKey, lines.block); });
    k.when(k(whole) < head.keys, [&] { attend(k(whole), head.keys - whole); });
    State any{k.integer(k.getI1Type(), 0)};
    eachTile(any, [&](QueryVectors &tile) {
      any[0] = tile.hasOverflowed() | Formula(k, any[0]);
    });
    return any[0];
  });
  eachTile(none, [](QueryVectors &tile) { tile.finish(); });
}

namespace {

class AttentionTiles : public AttentionStrategy {
public:
  explicit AttentionTiles(const Machine &machine)
      : AttentionStrategy("attention.tiles", /*priority=*/10, machine) {}

  SmallVector<Variant> variants(Operation *op, Goal) const override {
    int64_t most = std::max<int64_t>(machine.registers / 8, 1);
    SmallVector<Variant> all{
        AttentionVariant{.queryVectors = most, .keysPerBlock = 48},
        AttentionVariant{.queryVectors = most, .keysPerBlock = 24},
        AttentionVariant{.queryVectors = most, .keysPerBlock = 96},
        AttentionVariant{.queryVectors = (most + 1) / 2, .keysPerBlock = 96}};
    // A second block for a few keys would double the code, and save no time.
    Size keys = shapeOf(cast<AttentionOp>(op).getKey()).drop_back().back();
    if (int64_t count = keys.asStatic().value_or(0); count > 48 && count <= 64)
      all.insert(all.begin(),
                 AttentionVariant{.queryVectors = most, .keysPerBlock = count});
    return all;
  }

  StringRef microkernelNameOf(Operation *op) const override {
    return microkernelOf(op)->name;
  }

  Size workspace(Operation *op) const override {
    AttentionLines lines = linesOf(op);
    return (lines.tilesAt + tilesPerTask(op) * lines.perTile) * lines.width *
           sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    AttentionLines lines = linesOf(op);
    ArrayRef<Size> shape = shapeOf(op->getOperand(0));
    // The last queries get just their vectors, or if those are not known, one
    // at a time. They are a task of their own.
    Size needed = ceilDiv(shape.drop_back().back(), machine.lanes);
    int64_t most = variantOf<AttentionVariant>(op).queryVectors;
    Size tiles = floorDiv(needed, most), whole = tiles * most,
         wholeTasks = ceilDiv(tiles, tilesPerTask(op)),
         blocks = wholeTasks + min(needed - whole, 1);
    int64_t rest = (needed - whole).asStatic().value_or(1);
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Head head(k, cast<AttentionOp>(op), task / blocks);
      Int block = task % blocks;
      if (whole != 0)
        k.when(block < wholeTasks, [&] {
          Int from = block * tiles / wholeTasks,
              to = (block + 1) * tiles / wholeTasks;
          emitQueryTiles(head, lines, from * most, to - from, most);
        });
      if (rest != 0)
        k.when(block >= wholeTasks, [&] {
          k.loop(whole, needed, rest, [&](Int from) {
            emitQueryTiles(head, lines, from, k(1), rest);
          });
        });
    });
    return {product(shape.drop_back(2)) * blocks,
            floorDiv(flopsOf(op), 4 * machine.lanes)};
  }

private:
  /// More tiles share the cost of fetching a block, but leave fewer tasks.
  Size tilesPerTask(Operation *op) const {
    Size tiles = floorDiv(shapeOf(op->getOperand(0)).drop_back().back(),
                          linesOf(op).width);
    return machine.isBare() ? 1 : clamp(floorDiv(tiles, 2), 1, 8);
  }

  AttentionLines linesOf(Operation *op) const {
    return {cast<AttentionOp>(op), variantOf<AttentionVariant>(op), machine,
            microkernelOf(op)};
  }

  MicrokernelChoice microkernelOf(Operation *op) const {
    Size headSize = shapeOf(op->getOperand(0)).back();
    std::optional<MicrokernelChoice> pairs =
        chooseHalfMicrokernel(machine, precisionOf(op), /*kStep=*/2);
    return pairs && headSize.isStatic() && provedMultiple(headSize, 2)
               ? *pairs
               : chooseFloatMicrokernel(machine);
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createAttentionTiles(const Machine &machine) {
  return std::make_unique<AttentionTiles>(machine);
}

} // namespace onnxc::cpu
