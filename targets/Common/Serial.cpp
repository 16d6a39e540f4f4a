#include "targets/Common/Serial.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "targets/Common/Math.h"
#include "targets/Common/Team.h"

namespace onnxc {

void emitScanOfRows(Tensors &k, graph::ScanOp op, const Point &rows,
                    const Span &span) {
  Reduction total(span, op.getCombiner(), op.getType().getElementType());
  k.emitter.loop(0, shapeOf(op)[1], 1, total.state, [&](Int position) {
    Point point = rows;
    point.push_back({{1}, position});
    total.add(k.element(op.getInput(), point, span));
    span.store(total.partial(), k.output(), point);
  });
}

void emitScatterOfPart(Tensors &k, graph::ScatterOp op,
                       const ScatterPart &part) {
  Emitter &e = k.emitter;
  Size height = shapeOf(op)[0], updates = shapeOf(op.getRows())[0];
  auto at = [](Int row, Lanes column) -> Point {
    return {{{0}, row}, {{1}, column}};
  };

  // The result may have been given the input's own buffer.
  Value isCopied = e.trueValue();
  if (isa<BlockArgument>(op.getInput()))
    isCopied = LLVM::ICmpOp::create(e, LLVM::ICmpPredicate::ne,
                                    k.memoryOf(op.getInput()).base.address,
                                    k.output().base.address);
  e.loop(part.firstRow, e.wrap(e.select(isCopied, e(height), e(0))),
         part.rowStep, [&](Int row) {
           part.forEachColumn([&](Lanes column, const Span &active) {
             Point point = at(row, column);
             active.store(k.element(op.getInput(), point, active), k.output(),
                          point);
           });
         });

  e.loop(0, updates, 1, [&](Int i) {
    Int row = e.wrap(k.element(op.getRows(), {{{0}, i}}, Span(e, 1)).value);
    Int isInPart =
        within(row, height) & equal(row % part.rowStep, part.firstRow);
    e.when(isInPart, [&] {
      part.forEachColumn([&](Lanes column, const Span &active) {
        Point point = at(row, column);
        Lanes x = k.element(op.getUpdates(), at(i, column), active);
        if (std::optional<graph::Combiner> combiner = op.getCombiner())
          x = emitCombine(e, *combiner, op.getType().getElementType(),
                          active.fill(active.load(k.output(), point)),
                          active.fill(x));
        active.store(x, k.output(), point);
      });
    });
  });
}

} // namespace onnxc
