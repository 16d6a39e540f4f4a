#include "targets/CPU/Strategies/AttentionWorkspace.h"

namespace onnxc::cpu {

Value pairOf(Kernel &k, Value first, Value second) {
  auto rounded = [&](Value x) {
    return Formula(k, k.pointer(nullptr, k.getBF16Type()).toRaw(x))
        .to<arith::ExtUIOp>(k.getI32Type());
  };
  return rounded(first) | rounded(second) << 16;
}

/// Copies a block's values together: where they lie, they may well share a few
/// sets of the cache.
static void gatherValues(Head &head, const AttentionLines &lines, Int firstKey,
                         const Size &count) {
  Kernel &k = head.k;
  k.loop(0, count, 1, [&](Int key) {
    Ptr to =
        k.workspace + lines.valuesAt * lines.width + key * lines.valuePitch;
    auto copy = [&](Int d, const Span &span) {
      k.vector.store(head.read(head.op.getValue(), firstKey + key, d, span),
                     to + d);
    };
    int64_t lanes = k.vector.width, whole = head.size / lanes;
    State none;
    k.unrolled(whole, 4, none, [&](Int v) { copy(v * lanes, k.vector); });
    if (int64_t rest = head.size % lanes)
      copy(k(whole * lanes), k.vector.first(rest));
  });
}

static void gatherKeys(Head &head, const AttentionLines &lines, Int firstKey,
                       const Size &count) {
  Kernel &k = head.k;
  Ptr keys = k.pointer((k.workspace + lines.keysAt * lines.width).address,
                       lines.takesPairs ? k.getBF16Type() : k.getF32Type());
  k.loop(0, count, 1, [&](Int key) {
    State none;
    k.vector.each(0, lines.keyLength, none, [&](Int d, const Span &span) {
      span.store(head.read(head.op.getKey(), firstKey + key, d, span),
                 keys + key * lines.keyLength + d);
    });
  });
}

Value checkValues(Head &head, Int firstKey, const Size &count) {
  AttentionOp op = head.op;
  if (!op.getKeep() || op.getBias() || op.getFill() != -HUGE_VAL ||
      !count.isStatic())
    return nullptr;
  Kernel &k = head.k;
  State any{head.number(0)};
  k.loop(0, count, 1, any, [&](Int key) {
    k.vector.each(0, head.size, any, [&](Int d, const Span &span) {
      Formula x = head.read(op.getValue(), firstKey + key, d, span);
      any[0] = ((x * 0).bits() | Formula(k, any[0]).bits())
                   .to<arith::BitcastOp>(x.element());
    });
  });
  return Formula(k, k.anyOf(Formula(k, any[0]).isNaN())) ^ 1;
}

/// Like `gatherValues`, with the values of two keys side by side.
static void gatherPairs(Head &head, const AttentionLines &lines, Int firstKey,
                        const Size &count) {
  Kernel &k = head.k;
  State none;
  auto read = [&](Value tensor, Int key, Int d, const Span &span) {
    return head.read(tensor, firstKey + key, d, span);
  };
  Ptr values = asWords(k.workspace + lines.valuesAt * lines.width);
  k.loop(0, count, 2, [&](Int key) {
    k.vector.each(0, head.size, none, [&](Int d, const Span &span) {
      Value first = read(head.op.getValue(), key, d, span),
            second = read(head.op.getValue(), min(key + 1, count - 1), d, span);
      k.vector.store(
          pairOf(k, first, k.select(key + 1 < count, second, head.number(0))),
          values + key / 2 * lines.valuePitch + d);
    });
  });
}

void stageBlock(Head &head, const AttentionLines &lines, Int firstKey,
                const Size &count) {
  (lines.takesPairs ? gatherPairs : gatherValues)(head, lines, firstKey, count);
  if (lines.copiesKeys(head.k.memoryOf(head.op.getKey())))
    gatherKeys(head, lines, firstKey, count);
}

} // namespace onnxc::cpu
