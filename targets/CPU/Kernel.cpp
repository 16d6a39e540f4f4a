#include "targets/CPU/Kernel.h"

#include "dialects/Plan/Layout.h"
#include "targets/Common/Math.h"
#include "llvm/ADT/SetVector.h"

namespace onnxc::cpu {

Kernel::Kernel(Program &program, plan::KernelOp op, const Machine &machine)
    : Function(program, op.getName(), "pppiip"), op(op), machine(machine),
      vector(*this, machine.lanes), begin(wrap(argument(3))),
      end(wrap(argument(4))), workspace(pointer(argument(5), getF32Type())) {
  function.setLinkage(LLVM::Linkage::Internal);
  SmallVector<Value> tensors(op.getBody().getArguments());
  tensors.push_back(op.getYielded());
  Ptr buffers = pointer(argument(2), pointerType());
  for (auto [position, tensor] : llvm::enumerate(tensors)) {
    Value base = load(pointerType(), buffers + position);
    memories.push_back(
        {pointer(base, memoryType(typeOf(tensor).getElementType())),
         typeOf(tensor), op.getLayout(position)});
  }
}

void Kernel::finishPieces(ArrayRef<Piece> pieces) {
  auto results = llvm::map_to_vector(pieces, [&](const Piece &piece) {
    return epilogue(piece.value, piece.point, piece.span);
  });
  for (auto [piece, result] : llvm::zip(pieces, results))
    piece.span.store(result, output(), piece.point);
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

Kernel::Traversal Kernel::traverse(Value tensor, ArrayRef<int64_t> order,
                                   const Memory *destination) const {
  SmallVector<Value> sources = sourcesOf(tensor);
  auto isRegular = [&](ArrayRef<int64_t> axes) {
    auto steps = [&](const Memory &memory) {
      return plan::commonStride(memory.type.getShape(),
                                memory.layout.getStrides(), axes)
          .has_value();
    };
    return (!destination || steps(*destination)) &&
           llvm::all_of(sources, [&](Value source) {
             return isa<BlockArgument>(source) && steps(memoryOf(source));
           });
  };
  Axes moving = llvm::filter_to_vector(
      order, [&](int64_t axis) { return shapeOf(tensor)[axis] != 1; });
  size_t count = std::min<size_t>(moving.size(), 1);
  while (count < moving.size() &&
         isRegular(ArrayRef(moving).take_back(count + 1)))
    ++count;
  return {Axes(ArrayRef(moving).drop_back(count)),
          Axes(ArrayRef(moving).take_back(count))};
}

Axes Kernel::naturalOrder(Value tensor) const {
  SmallVector<Shape> candidates;
  for (Value source : sourcesOf(tensor))
    if (isa<BlockArgument>(source))
      candidates.emplace_back(memoryOf(source).layout.getStrides());
  return plan::prevailingOrder(candidates, typeOf(tensor).getRank());
}

} // namespace onnxc::cpu
