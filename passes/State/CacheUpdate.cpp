#include "passes/State/CacheUpdate.h"

#include "dialects/Graph/Builder.h"
#include "lib/Support/Symbols.h"
#include "passes/Optimize/Rule.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

//===--- Matching ---------------------------------------------------------===//

Value beforeConversion(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_nonnull<graph::CastOp, graph::WidenOp>(op))
    return tensor;
  Type from = typeOf(op->getOperand(0)).getElementType(),
       to = typeOf(tensor).getElementType();
  return (isHalf(from) && to.isF32()) || (from.isF32() && isHalf(to))
             ? op->getOperand(0)
             : tensor;
}

Value beforeRenaming(Value tensor) {
  auto reshape = tensor.getDefiningOp<graph::ReshapeOp>();
  if (!reshape || !dependsOnData(shapeOf(tensor)))
    return tensor;
  auto isSame = [&](const Size &own, const Size &common) {
    return own == common ||
           llvm::any_of(reshape->getBlock()->getOps<graph::AssignOp>(),
                        [&](graph::AssignOp assign) {
                          return assign.getSymbol() == common &&
                                 assign.getValue() == own;
                        });
  };
  Value input = reshape.getInput();
  return llvm::equal(shapeOf(input), shapeOf(tensor), isSame) ? input : tensor;
}

/// Null unless `tensor` is a concatenation that starts with `past`.
static graph::ConcatOp asExtensionOf(Value past, Value tensor) {
  auto concat = tensor.getDefiningOp<graph::ConcatOp>();
  if (!concat)
    return nullptr;
  Value first = concat.getInputs().front();
  bool isWidened =
      isHalf(typeOf(past).getElementType()) && beforeConversion(first) == past;
  return first == past || isWidened ? concat : nullptr;
}

bool CacheUpdate::trace(Value past, OpOperand &use) {
  Value given = beforeRenaming(use.get()),
        value = beforeRenaming(beforeConversion(given));
  if (auto choice = value.getDefiningOp<graph::IfOp>();
      choice && choice->getBlock() == use.getOwner()->getBlock()) {
    size_t earlier = sources.size();
    bool extends = false;
    for (Region *branch : choice.getRegions())
      extends |= trace(past, branch->front().getTerminator()->getOpOperand(
                                 cast<OpResult>(value).getResultNumber()));
    if (extends) {
      merges.push_back({&use, value});
      return true;
    }
    sources.truncate(earlier);
  }
  graph::ConcatOp concat = asExtensionOf(past, value);
  sources.push_back({&use, concat ? value : given, concat});
  return concat != nullptr;
}

/// Whether a tensor can have the shape of the new elements. If its length
/// follows from that of the past, it is taken to hold old elements too.
bool CacheUpdate::canStartCache(Value past, Value tensor) const {
  auto canEqual = [](const Size &a, const Size &b) {
    return !provedDifferent(a, b);
  };
  return llvm::equal(shapeOf(tensor), added, canEqual) &&
         !llvm::is_contained(symbolsIn(shapeOf(tensor)[grownAxis]),
                             shapeOf(past)[grownAxis]);
}

std::optional<CacheUpdate> CacheUpdate::match(Value past, OpOperand &next) {
  CacheUpdate update;
  if (!update.trace(past, next))
    return std::nullopt;
  graph::ConcatOp first = llvm::find_if(update.sources, [](const Source &each) {
                            return each.concat != nullptr;
                          })->concat;
  int64_t axis = update.grownAxis = first.getAxis();
  update.grownType = first.getType();
  update.added = Shape(shapeOf(first));
  update.added[axis] = update.added[axis] - shapeOf(past)[axis];

  // The runtime needs the new length before it knows which path a run takes.
  for (Source source : update.sources)
    if (source.concat ? source.concat.getType() != first.getType() ||
                            source.concat.getAxis() != axis
                      : !update.canStartCache(past, source.value))
      return std::nullopt;
  return update;
}

SmallVector<Block *> CacheUpdate::startingBranches() const {
  SmallVector<Block *> branches;
  for (const Source &source : sources)
    if (!source.concat)
      branches.push_back(source.use->getOwner()->getBlock());
  return branches;
}

/// Sizes do not simplify far enough to be compared with `min(length, window)`,
/// so a length above the window and one below it are taken in turn.
std::optional<Trim> Trim::match(Value past, Value next) {
  auto slice = next.getDefiningOp<graph::SliceOp>();
  graph::ConcatOp concat =
      slice ? asExtensionOf(past, slice.getInput()) : nullptr;
  if (!concat || !optimize::hasUnitSteps(slice))
    return std::nullopt;
  int64_t axis = concat.getAxis();
  Size old = shapeOf(past)[axis], added = shapeOf(concat)[axis] - old,
       start = slice.getStarts()[axis], count = shapeOf(slice)[axis];
  Shape whole(shapeOf(slice));
  whole[axis] = shapeOf(concat)[axis];
  if (!old.asSymbol() || !isBounded(added) || whole != shapeOf(concat))
    return std::nullopt;

  auto atLength = [&](const Size &size, const Size &length) {
    return withValue(size, old, length - added);
  };
  int64_t window = atLength(count, maxDimension / 2).asStatic().value_or(0);
  if (window < 1 || window >= maxDimension / 2)
    return std::nullopt;
  Size longer = window + Size::symbol("excess", 0, maxDimension / 2),
       shorter = Size::symbol("length", 0, window);
  if (atLength(count, longer) != window ||
      atLength(start, longer) != longer - window ||
      atLength(count, shorter) != shorter || atLength(start, shorter) != 0)
    return std::nullopt;
  return Trim{concat, window};
}

//===--- Rewriting --------------------------------------------------------===//

/// A concatenation outside the branch stays for its other users, because it is
/// computed on the other paths too.
void CacheUpdate::appendConcatenated(const Source &source,
                                     plan::StateAttr state) const {
  graph::ConcatOp concat = source.concat;
  Operation *user = source.use->getOwner();
  bool isLocal = concat->getBlock() == user->getBlock();
  OpBuilder b(isLocal ? concat : user);
  Value append = plan::StateAppendOp::create(
      b, concat.getLoc(), grownType, state, concat.getInputs().drop_front());
  source.use->set(append);
  if (isLocal) {
    concat.replaceAllUsesWith(append);
    concat.erase();
  }
}

/// A branch that ignores the past may not overwrite it, since the run can still
/// fail. So it requires that there is none.
void CacheUpdate::appendFirst(const Source &source,
                              plan::StateAttr state) const {
  Operation *end = source.use->getOwner();
  graph::Builder b(end->getParentOp());
  b.setInsertionPointToStart(end->getBlock());
  b.require(state.getBefore()[grownAxis], graph::Relation::Equal, 0,
            "the run takes the branch that starts the cache, which has the "
            "length {0}; rewind it first");

  b.setInsertionPoint(end);
  for (auto [size, expected] : llvm::zip(shapeOf(source.value), added))
    b.require(size, graph::Relation::Equal, expected,
              "the branch that starts the cache gives a dimension of {0}, and "
              "the other appends {1}");
  Type element = grownType.getElementType();
  Value elements = typeOf(source.value).getElementType() == element
                       ? source.value
                       : beforeConversion(source.value);
  elements = b(elements).cast(element).reshape(added);
  source.use->set(plan::StateAppendOp::create(b, grownType, state, elements));
}

/// The result becomes the cache itself. Its other users get a view of that, in
/// the sizes that they know it by.
void CacheUpdate::passThrough(const Merge &merge) const {
  Value result = merge.result;
  TensorType old = typeOf(result);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  result.setType(grownType);

  graph::Builder b(result.getDefiningOp());
  b.setInsertionPointAfterValue(result);
  graph::Expr view = b(result);
  for (int64_t axis : llvm::seq(old.getRank()))
    view = view.slice(axis, 0, old.getShape()[axis]);
  view = view.cast(old.getElementType());
  for (OpOperand *use : uses)
    use->set(view);
  merge.use->set(result);
}

void CacheUpdate::rewrite(plan::StateAttr state) const {
  for (const Source &source : sources)
    if (source.concat)
      appendConcatenated(source, state);
    else
      appendFirst(source, state);
  for (const Merge &merge : merges)
    passThrough(merge);
}

} // namespace onnxc
