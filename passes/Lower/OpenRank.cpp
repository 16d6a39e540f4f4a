#include "passes/Lower/OpenRank.h"

namespace onnxc::lower {

Size rankOf(const Item &x) { return x.open ? x.open->rank : x.rank(); }

SmallVector<Shape> shapesOf(const Item &x) {
  return x.open ? x.open->shapes : SmallVector<Shape>{Shape(x.shape())};
}

SmallVector<int64_t> ranksOf(const Item &x) {
  return llvm::map_to_vector(
      shapesOf(x), [](const Shape &shape) -> int64_t { return shape.size(); });
}

static Shape withLeadingOnes(ArrayRef<Size> shape, size_t rank) {
  return joined<Size>(Shape(rank - shape.size(), 1), shape);
}

Expr paddedTo(Expr x, int64_t rank) {
  return x.reshape(withLeadingOnes(x.shape(), rank));
}

Expr withRank(const Item &x, int64_t rank) {
  SmallVector<Shape> shapes = shapesOf(x);
  return x.reshape(*llvm::find_if(
      shapes, [&](const Shape &shape) { return std::ssize(shape) == rank; }));
}

Item restrictRank(graph::Builder &b, const Item &x, ArrayRef<int64_t> ranks) {
  SmallVector<Shape> shapes = shapesOf(x);
  llvm::erase_if(shapes, [&](const Shape &shape) {
    return !llvm::is_contained(ranks, std::ssize(shape));
  });
  if (shapes.empty())
    invalid("a value has shape {0}, and cannot have that rank here",
            toString(x.shape()));
  if (!x.open || shapes.size() == x.open->shapes.size())
    return x;
  Size matches;
  for (const Shape &shape : shapes)
    matches += isEqual(x.open->rank, std::ssize(shape));
  b.require(x.open->rank, Relation::Equal, choose(matches, x.open->rank, -1),
            "a value has rank {0}, which the nodes that use it cannot take");
  if (shapes.size() == 1)
    return x.reshape(shapes.front());
  return withOpenRank(x.reshape(x.shape().take_back(shapes.back().size())),
                      x.open->rank, shapes);
}

/// One shape for each rank among the candidates.
static SmallVector<Shape> shapesByRank(ArrayRef<Size> padded,
                                       ArrayRef<Shape> candidates) {
  std::map<size_t, Shape> byRank;
  for (const Shape &candidate : candidates) {
    Shape &common =
        byRank.try_emplace(candidate.size(), candidate).first->second;
    // A symbol of a branch has no value if the other has run.
    for (auto [size, other, held] :
         llvm::zip(common, candidate, padded.take_back(candidate.size())))
      if (size != other || dependsOnData(size))
        size = held;
  }
  return llvm::to_vector(llvm::make_second_range(byRank));
}

Item withOpenRank(Expr padded, const Size &rank, ArrayRef<Shape> candidates) {
  SmallVector<Shape> shapes = shapesByRank(padded.shape(), candidates);
  if (shapes.size() == 1)
    return padded.reshape(shapes.front());
  Item x(padded);
  x.open = std::make_shared<OpenRank>(OpenRank{rank, shapes});
  return x;
}

Item withOpenRank(Expr padded, const Size &rank, ArrayRef<int64_t> ranks) {
  return withOpenRank(padded, rank, llvm::map_to_vector(ranks, [&](int64_t r) {
                        return Shape(padded.shape().take_back(r));
                      }));
}

Item broadcastRanks(Expr padded, ArrayRef<Item> operands) {
  Size rank = 0;
  SmallVector<Shape> shapes{Shape()};
  for (const Item &operand : operands) {
    SmallVector<Shape> candidates;
    for (const Shape &a : shapes)
      for (const Shape &b : shapesOf(operand)) {
        size_t higher = std::max(a.size(), b.size());
        Shape &both = candidates.emplace_back(withLeadingOnes(a, higher));
        for (auto [size, other] :
             llvm::zip(llvm::reverse(both), llvm::reverse(b)))
          size = broadcast(size, other);
      }
    rank = max(rank, rankOf(operand));
    shapes = shapesByRank(padded.shape(), candidates);
  }
  return withOpenRank(padded, rank, shapes);
}

Item squeezeAll(graph::Builder &b, Expr x) {
  Shape kept = llvm::filter_to_vector(
      x.shape(), [](const Size &size) { return size != 1; });
  Shape padded(kept.size(), 1);
  Size rank;
  // The shapes that can result. A size is -1 where those of one rank differ.
  std::map<size_t, Shape> shapes{{0, {}}};
  for (const Size &size : kept) {
    Size stays = b.nameFormula(1 - isEqual(size, 1), {0, 1});
    rank += stays;
    // If it stays, it comes last and moves the others ahead.
    for (size_t axis = 0; axis < padded.size(); ++axis) {
      Size next = axis + 1 < padded.size() ? padded[axis + 1] : size;
      padded[axis] =
          stays == 1 ? next
                     : b.nameFormula(choose(stays, next, padded[axis]),
                                     {0, std::max(next.bounds().hi,
                                                  padded[axis].bounds().hi)});
    }
    std::map<size_t, Shape> longer;
    if (stays != 1)
      longer = shapes;
    for (const auto &[count, shape] : shapes) {
      Shape added = joined<Size>(shape, {size});
      for (auto [common, other] :
           llvm::zip(longer.try_emplace(count + 1, added).first->second, added))
        common = common == other ? common : -1;
    }
    shapes = std::move(longer);
  }
  for (Shape &shape : llvm::make_second_range(shapes))
    for (auto [size, held] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(padded)))
      size = size == -1 ? held : size;
  return withOpenRank(x.reshape(padded), rank,
                      llvm::to_vector(llvm::make_second_range(shapes)));
}

Item stackOpenRanks(graph::Builder &b, Expr stacked, const Size &rank,
                    ArrayRef<int64_t> ranks) {
  Shape padded(stacked.rank(), 0);
  SmallVector<Shape> shapes;
  for (int64_t each : ranks) {
    shapes.push_back(
        joined<Size>({stacked.dim(0)}, stacked.shape().take_back(each)));
    Size applies = b.nameFormula(isEqual(rank, each), {0, 1});
    for (auto [sum, size] :
         llvm::zip(padded, withLeadingOnes(shapes.back(), padded.size())))
      sum += applies * size;
  }
  for (Size &size : padded)
    size = b.nameFormula(size, {0, maxElements});
  return withOpenRank(stacked.reshape(padded), rank + 1, shapes);
}

Expr rankAsTensor(graph::Builder &b, const Item &x) {
  return b.filled(TensorType::get({}, b.getI64Type()), rankOf(x));
}

} // namespace onnxc::lower
