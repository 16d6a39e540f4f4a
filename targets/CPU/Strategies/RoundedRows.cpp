#include "targets/CPU/Strategies/RoundedRows.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/Common/BlockWeights.h"
#include "targets/Common/Products.h"

namespace onnxc::cpu {

/// The bytes are put in the order in which masks and shifts find the codes of a
/// word: first the lowest of each of its bytes.
void RoundedRows::round(Int row, Int place, Int block, double sumFactor) {
  Span span(k, roundedTogether);
  Type real = k.getF32Type();
  MatMulAxes axes(op);
  int64_t size = op.getBlockSize();
  auto at = [&](Int i) {
    Point point{{axes.rows, row}, {{axes.column}, {block * size + i, 1}}};
    return Formula(k, span.spread(k.element(op.getLhs(), point, span)));
  };
  // As integers, magnitudes are in the same order, with NaN last.
  State most{span.spread(k.integer(k.getI32Type(), 0))}, total = most;
  k.unrolled(size / span.width, 2, most, [&](Int i) {
    most[0] = k.make<arith::MaxSIOp>(most[0], at(i * span.width).abs().bits());
  });
  Formula top =
      Formula(k, span.across(graph::Combiner::Max, k.getI32Type(), most[0]))
          .to<arith::BitcastOp>(real);
  Formula inverse = (top.like(127.0) / top).unless(top < 1e-30, 0);

  int64_t perByte = 8 / op.getBits(), perWord = BlockWeights::codesPerWord(op);
  auto order = llvm::map_to_vector(llvm::seq(span.width), [&](int64_t i) {
    return i / perWord * perWord + i % 4 * perByte + i % perWord / 4;
  });
  k.unrolled(size / span.width, 2, total, [&](Int i) {
    Formula scaled =
        at(i * span.width) * Formula(k, span.spread(Value(inverse)));
    Formula whole(k,
                  LLVM::FreezeOp::create(
                      k, scaled.round().to<arith::FPToSIOp>(k.getI32Type())));
    total[0] = whole + Formula(k, total[0]);
    Value bytes = whole.to<arith::TruncIOp>(k.getI8Type());
    k.store(vector::ShuffleOp::create(k, bytes, bytes, order),
            bytesOf(place, block) + i * span.width);
  });
  Formula sum(k, span.across(graph::Combiner::Sum, k.getI32Type(), total[0]));
  k.store(top * (1.0 / 127), scaleOf(place, block));
  k.store(sum.to<arith::SIToFPOp>(real) * sumFactor, scaleOf(place, block) + 1);
}

void RoundedRows::fill(Int from, Int to, double sumFactor) {
  Ptr mark = k.pointer(k.workspace.address, k.getI64Type());
  k.when(unequal(k.wrap(k.load(k.getI64Type(), mark)), from + 1), [&] {
    k.store(from + 1, mark);
    k.loop(from, to, 1, [&](Int row) {
      k.loop(0, op.getBlocks(), 1,
             [&](Int block) { round(row, row - from, block, sumFactor); });
    });
  });
}

} // namespace onnxc::cpu
