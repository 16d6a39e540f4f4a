// Attention with an online softmax. A task has a few vectors of queries, one
// query to a lane, and walks the keys a block at a time:
//
//   scores = keys x queries
//   weights = exp(scores - the highest so far)
//   result = result * correction + transpose(values) x weights
//
// That way round, neither keys nor values are transposed, and the softmax never
// looks across lanes.

#include "lib/Support/ElementType.h"
#include "targets/CPU/Strategies/Attention.h"
#include "targets/CPU/Strategies/Transpose.h"

namespace onnxc::cpu {

namespace {

struct AttentionVariant {
  int64_t queryVectors = 1, keysPerBlock = 1;

  void forEachField(auto visit) {
    visit("query_vectors", queryVectors);
    visit("keys_per_block", keysPerBlock);
  }
};

/// The workspace is lines of `width` floats, one for each query. These are the
/// first lines of its parts.
struct AttentionLines {
  AttentionLines(AttentionOp op, const AttentionVariant &variant, int64_t lanes)
      : width(variant.queryVectors * lanes), block(variant.keysPerBlock),
        keepAt(scoresAt + block), biasAt(keepAt + (op.getKeep() ? block : 0)),
        resultAt(biasAt + (op.getBias() ? block : 0)),
        valuePitch(
            ceilDiv(shapeOf(op.getValue()).back(), lanes).constantTerm() *
            lanes),
        valuesAt(resultAt + valuePitch),
        queriesAt(valuesAt + llvm::divideCeilSigned(block * valuePitch, width)),
        count(queriesAt + shapeOf(op.getQuery()).back()) {}

  static constexpr int64_t topAt = 0, oldTopAt = 1, totalAt = 2,
                           correctionAt = 3, scoresAt = 4;
  int64_t width, block, keepAt, biasAt, resultAt, valuePitch, valuesAt,
      queriesAt;
  Size count;
};

class QueryVectors : Head, AttentionLines {
public:
  QueryVectors(const Head &head, const AttentionLines &lines, Int first,
               int64_t vectors)
      : Head(head), AttentionLines(lines), first(first), vectors(vectors),
        height(std::min<int64_t>((k.machine.registers - 4) / vectors / 6 * 6,
                                 12)) {}

  void emit();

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
  void bringIn(const Size &count, int64_t line,
               function_ref<Value(Int query, Int column, const Span &)> read);
  bool differsByQuery(Value mask) const {
    return mask && k.memoryOf(mask).stride(rank - 2) != 0;
  }
  Formula maskAt(Value mask, Int query, Lanes key, const Span &span);
  void inTiles(const Size &rows, function_ref<void(Int, Tile &)> body);

  void score(Int firstKey, const Size &count);
  void weigh(Int firstKey, const Size &count, Formula gain);
  void mix(Int firstKey, const Size &count);
  void finish();

  Int first;
  int64_t vectors, height;
};

} // namespace

/// Transposes so many columns of each query's row into lines.
void QueryVectors::bringIn(const Size &count, int64_t line,
                           function_ref<Value(Int, Int, const Span &)> read) {
  k.loop(0, vectors, 1, [&](Int v) {
    Int query = first + v * k.vector.width;
    k.loop(0, count, k.vector.width, [&](Int column) {
      Span span = provedMultiple(count, k.vector.width)
                      ? k.vector
                      : k.vector.first(count - column);
      transposeBlock(
          k, k.getF32Type(), k.vector.width,
          [&](Int i) {
            return read(min(query + i, queries - 1), column, span);
          },
          count - column,
          [&](Int i, Value value) { set(line + column + i, v, value); });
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
      Tile tile(k, step, vectors);
      body(row, tile);
    });
  };
  Size whole = floorDiv(rows, height) * height;
  cover(0, whole, height);
  if (whole != rows)
    cover(whole, rows, (rows - whole).asStatic().value_or(1));
}

void QueryVectors::score(Int firstKey, const Size &count) {
  for (auto [mask, line] : {std::pair<Value, int64_t>(op.getKeep(), keepAt),
                            {op.getBias(), biasAt}})
    if (differsByQuery(mask))
      bringIn(count, line, [&](Int query, Int key, const Span &span) {
        // The workspace holds floats, so a boolean becomes zero or one.
        Formula x = maskAt(mask, query, {firstKey + key, 1}, span);
        return x.element().isF32() ? x : number(0).unless(x, 1);
      });

  const Memory &memory = k.memoryOf(op.getKey());
  inTiles(count, [&](Int row, Tile &tile) {
    auto rows = llvm::map_to_vector(llvm::seq(tile.height), [&](int64_t r) {
      return memory.at(ofKey(firstKey + row, k(0))) +
             memory.stride(rank - 2) * r;
    });
    tile.accumulate(rows, memory.stride(rank - 1), at(queriesAt), width,
                    headSize);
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

/// This has loads and stores to spare, so it also copies the block's values
/// together: where they lie, they may well share a few sets of the cache.
void QueryVectors::weigh(Int firstKey, const Size &count, Formula gain) {
  SmallVector<OnlineSoftmaxStep> steps;
  State totals;
  for (int64_t v = 0; v < vectors; ++v) {
    const OnlineSoftmaxStep &step = steps.emplace_back(
        SingleLane(k.vector), get(oldTopAt, v), get(topAt, v), gain);
    set(correctionAt, v, step.correction());
    set(oldTopAt, v, step.max());
    totals.push_back(get(totalAt, v) * step.correction());
  }
  k.loop(0, count, 1, totals, [&](Int key) {
    State none;
    k.vector.each(0, size, none, [&](Int d, const Span &span) {
      k.vector.store(
          span.load(k.memoryOf(op.getValue()).at(ofKey(firstKey + key, d))),
          at(valuesAt) + key * valuePitch + d);
    });
    k.interleave(vectors, [&](size_t v) {
      Formula weight = steps[v].weightOf(get(scoresAt + key, v));
      set(scoresAt + key, v, weight);
      totals[v] = weight + Formula(k, totals[v]);
    });
  });
  for (auto [v, total] : llvm::enumerate(totals))
    set(totalAt, v, total);
}

/// Meanwhile each tile fetches one line of each key, or value, of the next
/// block.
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
    if (key.layout == value.layout) {
      Int turn = row / height,
          d = min(turn / 2 * (cacheLine / sizeof(float)), size - 1);
      Point next = ofKey(firstKey + block, d);
      Value line = k.select(equal(turn % 2, 0), key.at(next).address,
                            value.at(next).address);
      tile.prefetch(k.pointer(line, k.getI8Type()),
                    key.stride(rank - 2) * byteWidth(key.base.element),
                    /*isSparse=*/true);
    }
    tile.accumulate(rows, valuePitch, at(scoresAt), width, count);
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

void QueryVectors::emit() {
  bringIn(headSize, queriesAt, [&](Int query, Int d, const Span &span) {
    Lanes elements = k.element(op.getQuery(), ofQuery(query, {d, 1}), span);
    return scaled({k, span.spread(elements)});
  });
  withGain([&](Formula gain) {
    for (int64_t v = 0; v < vectors; ++v) {
      set(topAt, v, number(OnlineSoftmaxStep::initialMax));
      set(oldTopAt, v, number(OnlineSoftmaxStep::initialMax));
      set(totalAt, v, number(0));
      k.loop(0, size, 1, [&](Int d) { set(resultAt + d, v, number(0)); });
    }
    auto attend = [&](Int firstKey, const Size &count) {
      score(firstKey, count);
      weigh(firstKey, count, gain);
      mix(firstKey, count);
    };
    Size whole = floorDiv(keys, block) * block;
    k.loop(0, whole, block, [&](Int firstKey) { attend(firstKey, block); });
    k.when(k(whole) < keys, [&] { attend(k(whole), keys - whole); });
    Formula any(k, overflows(at(resultAt), size, width));
    for (int64_t v = 1; v < vectors; ++v)
      any = any | Formula(k, overflows(at(resultAt, v), size, width));
    return Value(any);
  });
  finish();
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

  Size workspace(Operation *op) const override {
    AttentionLines lines = linesOf(op);
    return lines.count * lines.width * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    AttentionLines lines = linesOf(op);
    ArrayRef<Size> shape = shapeOf(op->getOperand(0));
    Size queries = shape.drop_back().back(),
         blocks = ceilDiv(queries, lines.width);
    // The last queries get just their vectors, or if those are not known, one
    // at a time.
    Size needed = ceilDiv(queries, machine.lanes);
    int64_t most = variantOf<AttentionVariant>(op).queryVectors;
    Size whole = floorDiv(needed, most) * most;
    int64_t rest = (needed - whole).asStatic().value_or(1);
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Head head(k, cast<AttentionOp>(op), task / blocks);
      Int vector = task % blocks * most;
      auto attend = [&](Int from, int64_t vectors) {
        QueryVectors(head, lines, from * machine.lanes, vectors).emit();
      };
      if (whole != 0)
        k.when(vector < whole, [&] { attend(vector, most); });
      if (rest != 0)
        k.when(vector >= whole, [&] {
          k.loop(whole, needed, rest, [&](Int from) { attend(from, rest); });
        });
    });
    return {product(shape.drop_back(2)) * blocks,
            floorDiv(flopsOf(op), 4 * machine.lanes)};
  }

private:
  AttentionLines linesOf(Operation *op) const {
    return {cast<AttentionOp>(op), variantOf<AttentionVariant>(op),
            machine.lanes};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createAttentionTiles(const Machine &machine) {
  return std::make_unique<AttentionTiles>(machine);
}

} // namespace onnxc::cpu
