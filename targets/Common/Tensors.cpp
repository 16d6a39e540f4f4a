#include "targets/Common/Tensors.h"

#include "dialects/Plan/Layout.h"
#include "targets/Common/Math.h"
#include "llvm/ADT/SetVector.h"

namespace onnxc {

void Tensors::bindAddresses(ArrayRef<Value> addresses) {
  SmallVector<Value> tensors(op.getBody().getArguments());
  tensors.push_back(op.getYielded());
  for (auto [position, tensor, address] : llvm::enumerate(tensors, addresses)) {
    plan::LayoutAttr layout = op.getLayout(position);
    Type element = layout.getStored()
                       ? layout.getStored()
                       : memoryType(typeOf(tensor).getElementType());
    memories.push_back(
        {emitter.pointer(address, element), typeOf(tensor), layout});
  }
}

void Tensors::finishPieces(ArrayRef<Piece> pieces) {
  constexpr size_t interleaved = 6;
  SmallVector<Lanes> results;
  for (size_t first = 0; first < pieces.size(); first += interleaved)
    emitter.interleave(
        std::min(interleaved, pieces.size() - first), [&](size_t i) {
          const Piece &piece = pieces[first + i];
          results.push_back(epilogue(piece.value, piece.point, piece.span));
        });
  for (auto [piece, result] : llvm::zip(pieces, results))
    piece.span.store(result, output(), piece.point);
}

Value Tensors::reduce(graph::ReduceOp op, const Point &point,
                      const Traversal &axes, const Team &team) {
  Value input = op.getInput();
  Size rows = product(pick(shapeOf(input), axes.outer)),
       length = product(pick(shapeOf(input), axes.inner));
  Reduction total(team.span, op.getCombiner(), op.getType().getElementType());
  emitter.loop(0, rows, 1, total.state, [&](Int row) {
    team.forEach(length, total.state, [&](Lanes position, const Span &active) {
      Point at = point;
      at.append({{axes.outer, row}, {axes.inner, position}});
      total.add(element(input, at, active), active);
    });
  });
  return team.finish(total);
}

/// The arguments, maps and lists of sizes that `tensor` is computed from.
static SmallVector<Value> sourcesOf(Value tensor) {
  SetVector<Value> reached;
  SmallVector<Value> sources;
  reached.insert(tensor);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || isa<graph::MapOp, graph::SizesOp>(op))
      sources.push_back(reached[next]);
    else
      reached.insert_range(op->getOperands());
  }
  return sources;
}

SmallVector<graph::MapOp> Tensors::mapsOf(Value tensor) {
  SmallVector<graph::MapOp> maps;
  for (Value source : sourcesOf(tensor))
    if (auto map = source.getDefiningOp<graph::MapOp>())
      maps.push_back(map);
  return maps;
}

Tensors::Traversal Tensors::traverse(Value tensor, ArrayRef<int64_t> order,
                                     const Memory *destination) const {
  SmallVector<Value> sources = sourcesOf(tensor);
  auto canFlatten = [&](ArrayRef<int64_t> axes) {
    auto hasOneStride = [&](const Memory &memory) {
      return plan::commonStride(memory.type.getShape(),
                                memory.layout.getStrides(), axes)
          .has_value();
    };
    return (!destination || hasOneStride(*destination)) &&
           llvm::all_of(sources, [&](Value source) {
             return isa<BlockArgument>(source) &&
                    hasOneStride(memoryOf(source));
           });
  };
  Axes nonUnitAxes = llvm::filter_to_vector(
      order, [&](int64_t axis) { return shapeOf(tensor)[axis] != 1; });
  size_t count = std::min<size_t>(nonUnitAxes.size(), 1);
  while (count < nonUnitAxes.size() &&
         canFlatten(ArrayRef(nonUnitAxes).take_back(count + 1)))
    ++count;
  return {Axes(ArrayRef(nonUnitAxes).drop_back(count)),
          Axes(ArrayRef(nonUnitAxes).take_back(count))};
}

Axes Tensors::memoryOrder(Value tensor) const {
  SmallVector<Shape> candidates;
  for (Value source : sourcesOf(tensor))
    if (isa<BlockArgument>(source))
      candidates.emplace_back(memoryOf(source).layout.getStrides());
  return plan::prevailingOrder(candidates, typeOf(tensor).getRank());
}

} // namespace onnxc
