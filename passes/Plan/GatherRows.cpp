#include "dialects/Graph/Builder.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_GATHERROWS
#include "passes/Passes.h.inc"

using namespace graph;

/// A smaller table is read whole in less time than a few of its rows.
constexpr int64_t minTableBytes = 16 << 10;

/// map (i..., j...) = table[row(i...), j...]  ->  rows(table, map (i...) =
/// row(i...))
static void gatherRows(MapOp map) {
  Block &body = map.getBody().front();
  auto read = body.getTerminator()->getOperand(0).getDefiningOp<ReadOp>();
  if (!read || read.getGuard() || !read.getTensor().hasOneUse() ||
      read.getIndices().size() < 2)
    return;
  Value table = map.getInputFor(read.getTensor());
  size_t inner = read.getIndices().size() - 1;
  if (!table.getDefiningOp<ConstantOp>() ||
      typeOf(table).getNumBytes().constantTerm() < minTableBytes ||
      shapeOf(map).take_back(inner) != shapeOf(table).drop_front() ||
      !llvm::equal(read.getIndices().drop_front(),
                   map.getIndices().take_back(inner)) ||
      !llvm::all_of(read.getIndices().drop_front(),
                    std::mem_fn(&Value::hasOneUse)))
    return;

  TensorType type = map.getType();
  size_t rank = type.getRank(),
         argument = cast<BlockArgument>(read.getTensor()).getArgNumber();
  body.getTerminator()->setOperand(0, read.getIndices().front());
  read.erase();
  body.eraseArgument(argument);
  body.eraseArguments(rank - inner, inner);
  map->eraseOperand(argument - rank);

  graph::Builder b(map);
  b.setInsertionPointAfter(map);
  map.getResult().setType(
      TensorType::get(type.getShape().drop_back(inner), b.getI64Type()));
  Value rows =
      b.call(Purity::Operands, plan::rowsRoutine, {b(table), b(map)}, type)[0];
  map.getResult().replaceAllUsesExcept(rows, rows.getDefiningOp());
}

namespace {
struct GatherRows : impl::GatherRowsBase<GatherRows> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      for (Operation *op : tensorOpsIn(model))
        if (auto map = dyn_cast<MapOp>(op))
          gatherRows(map);
  }
};
} // namespace

} // namespace onnxc
