#include "passes/Plan/MapLayout.h"

#include "dialects/Plan/Layout.h"

namespace onnxc {

using namespace graph;

namespace {

/// How a scalar of a map changes with one of the map's indices.
enum class Motion : uint8_t { None, Steady, Irregular };

/// The reads of a map whose vectors are along one axis.
class ReadsAlong {
public:
  ReadsAlong(plan::GroupOp group, MapOp map, int64_t axis);

  /// The elements that it gathers for each of the result, with the inputs as
  /// they are, and after the copies.
  double gathers = 0, gathersAfterCopies = 0;
  /// The elements in those copies.
  double copied = 0;
  MapLayout layout;

private:
  void visit(Block &body, double trips);
  void visitRead(ReadOp read, double trips);

  plan::GroupOp group;
  MapOp map;
  DenseMap<Value, Motion> motions;
};

} // namespace

static double typicalCount(ArrayRef<Size> shape) {
  return static_cast<double>(product(shape).typical());
}

ReadsAlong::ReadsAlong(plan::GroupOp group, MapOp map, int64_t axis)
    : layout{axis, {}}, group(group), map(map) {
  motions[map.getIndices()[axis]] = Motion::Steady;
  visit(map.getBody().front(), 1);
}

void ReadsAlong::visit(Block &body, double trips) {
  for (Operation &op : body.without_terminator()) {
    Motion motion = Motion::None;
    for (Value operand : op.getOperands())
      motion = std::max(motion, motions.lookup(operand));
    // Shifts, clamps and divisions leave runs that a kernel loads as vectors.
    if (op.getNumRegions() > 0 ||
        (motion != Motion::None && isa<CastOp, MulOp, ReadOp>(op)))
      motion = Motion::Irregular;
    motions[op.getResult(0)] = motion;
    if (auto fold = dyn_cast<FoldOp>(op))
      visit(fold.getBody().front(), trips * typicalCount(fold.getExtents()));
    else if (auto read = dyn_cast<ReadOp>(op))
      visitRead(read, trips);
  }
}

void ReadsAlong::visitRead(ReadOp read, double trips) {
  auto argument = dyn_cast<BlockArgument>(map.getInputFor(read.getTensor()));
  if (!argument)
    return;
  Value input = group.getInputs()[argument.getArgNumber()];
  Shape strides = plan::layoutOf(input).strides;
  Axes moving = llvm::filter_to_vector(
      axesBetween(0, std::ssize(strides)), [&](int64_t axis) {
        return strides[axis] != 0 &&
               motions.lookup(read.getIndices()[axis]) != Motion::None;
      });
  bool isSteady =
      moving.size() == 1 &&
      motions.lookup(read.getIndices()[moving[0]]) == Motion::Steady;
  if (moving.empty() || (isSteady && strides[moving[0]] == 1))
    return;
  gathers += trips;
  if (!isSteady || rootOf(input).getDefiningOp<ConstantOp>()) {
    gathersAfterCopies += trips;
    return;
  }
  Axes order = plan::orderOf(strides);
  llvm::erase(order, moving[0]);
  order.push_back(moving[0]);
  if (layout.copies.emplace(argument.getArgNumber(), order).second)
    copied += typicalCount(shapeOf(input));
}

/// A gathered element costs about as much as a transposed one. A result in
/// another order is likely to be copied back, and the estimate is rough, so the
/// gain must be clear.
std::optional<MapLayout> findMapLayout(plan::GroupOp group, int64_t axis) {
  constexpr double leastElements = 1 << 12, leastLength = 8, margin = 1;
  auto maps =
      llvm::filter_to_vector(group.getBody().getOps<MapOp>(), [](MapOp map) {
        return !map.getInputs().empty();
      });
  ArrayRef<Size> shape = shapeOf(group);
  double elements = typicalCount(shape);
  if (axis < 0 || maps.size() != 1 || shapeOf(maps[0]) != shape ||
      elements < leastElements)
    return std::nullopt;

  double least = ReadsAlong(group, maps[0], axis).gathers - margin;
  std::optional<MapLayout> best;
  for (int64_t other : axesBetween(0, std::ssize(shape))) {
    if (least <= 0 || typicalCount(shape[other]) < leastLength)
      continue;
    ReadsAlong reads(group, maps[0], other);
    double cost = reads.gathersAfterCopies + reads.copied / elements +
                  (other == axis ? 0 : 1);
    if (cost < least) {
      least = cost;
      best = reads.layout;
    }
  }
  return best;
}

} // namespace onnxc
