#include "passes/Pieces/Chain.h"

#include "mlir/IR/IRMapping.h"

#include <map>
#include <numeric>

namespace onnxc {

using namespace graph;

//===--- Growing ----------------------------------------------------------===//

/// Roots start with so many rows for a unit, which upsampling can divide. What
/// all rates still have in common is taken out at the end.
constexpr int64_t divisibleRate = int64_t{1 << 12} * 27 * 25 * 7;

static int64_t coefficientOf(const Size &rate) {
  return rate.isStatic() ? rate.constantTerm() : rate.terms()[0].coefficient;
}

/// None if no fixed number of the operand's rows goes with a unit.
static std::optional<Rows> rowsNeeded(const Rows &own, const Reach &reach,
                                      Value operand) {
  if (reach.stride == 1 && reach.repeats == 1 && !reach.mayBeBroadcast)
    return Rows{reach.axis, own.rate, own.before + reach.before,
                own.after + reach.after, own.advances};
  constexpr double steepest = 0x1p52;
  if (static_cast<double>(coefficientOf(own.rate)) *
              static_cast<double>(coefficientOf(reach.stride)) >
          steepest ||
      std::max(std::abs(own.before), std::abs(own.after)) > maxDimension)
    return std::nullopt;
  Size rate = floorDiv(own.rate * reach.stride, reach.repeats);
  auto widened = [&](int64_t rows, int64_t more) {
    return rows == 0 && more == 0
               ? 0
               : ceilDiv(rows * reach.stride + more, reach.repeats).asStatic();
  };
  std::optional<int64_t> before = widened(own.before, reach.before),
                         after = widened(own.after, reach.after);
  if (rate * reach.repeats != own.rate * reach.stride || !before || !after)
    return std::nullopt;
  if (!reach.mayBeBroadcast)
    return Rows{reach.axis, rate, *before, *after, own.advances};
  return Rows{reach.axis, rate, std::max<int64_t>(*before, 0),
              std::max<int64_t>(*after, 0),
              min(own.advances, clamp(shapeOf(operand)[reach.axis] - 1, 0, 1))};
}

/// None if the two do not move together.
static std::optional<Rows> hull(const std::optional<Rows> &a,
                                const std::optional<Rows> &b) {
  if (!a || !b || a->axis != b->axis || a->rate != b->rate ||
      a->advances != b->advances)
    return std::nullopt;
  return Rows{a->axis, a->rate, std::max(a->before, b->before),
              std::max(a->after, b->after), a->advances};
}

static std::optional<Chain::Member> memberFor(Operation *op, const Rows &rows,
                                              Footprints &footprints) {
  std::optional<Footprint> footprint = footprints.of(op, rows.axis);
  if (!footprint)
    return std::nullopt;
  Chain::Member member{rows, *footprint, {}};
  for (auto [reach, operand] : llvm::zip(*footprint, op->getOperands())) {
    member.needs.push_back(reach ? rowsNeeded(rows, *reach, operand)
                                 : std::nullopt);
    if (reach && !member.needs.back())
      return std::nullopt;
  }
  return member;
}

std::optional<Chain> Chain::grow(ArrayRef<Root> roots, Footprints &footprints,
                                 Filter joins) {
  auto isLater = [](Operation *a, Operation *b) {
    return b->isBeforeInBlock(a);
  };
  // An op is judged after all of its users. None stands for all of its rows.
  std::map<Operation *, std::optional<Rows>, decltype(isLater)> demands;
  Chain chain(footprints.facts);
  chain.roots.assign(roots.begin(), roots.end());
  std::ranges::sort(chain.roots, isLater, &Root::op);
  for (Root &root : chain.roots) {
    root.rows.rate *= divisibleRate;
    demands[root.op] = root.rows;
  }
  while (!demands.empty()) {
    auto demand = demands.extract(demands.begin());
    Operation *op = demand.key();
    const std::optional<Rows> &rows = demand.mapped();
    bool isRoot =
        llvm::is_contained(llvm::map_range(roots, std::mem_fn(&Root::op)), op);
    bool hasOtherUsers = llvm::any_of(op->getUsers(), [&](Operation *user) {
      return !chain.members.contains(user);
    });
    bool isUsedInside = llvm::any_of(op->getUsers(), [&](Operation *user) {
      return chain.members.contains(user);
    });
    std::optional<Member> member;
    if (rows && !(isUsedInside && reduces(op, rows->axis)) &&
        (isRoot || joins(op, hasOtherUsers)))
      member = memberFor(op, *rows, footprints);
    if (!member && isRoot)
      return std::nullopt;
    if (!member)
      continue;
    for (auto [need, operand] : llvm::zip(member->needs, op->getOperands()))
      if (Operation *producer = operand.getDefiningOp();
          producer && producer->getBlock() == op->getBlock())
        if (auto [known, isNew] = demands.try_emplace(producer, need); !isNew)
          known->second = hull(known->second, need);
    chain.members.try_emplace(op, std::move(*member));
  }
  for (Operation *op : llvm::make_first_range(chain.members))
    for (Value operand : op->getOperands())
      if (!chain.members.contains(operand.getDefiningOp()))
        chain.inputs.insert(operand);
  chain.normalizeRates();
  return chain;
}

void Chain::normalizeRates() {
  SmallVector<Size *> rates;
  for (Root &root : roots)
    rates.push_back(&root.rows.rate);
  for (Member &member : llvm::make_second_range(members)) {
    rates.push_back(&member.rows.rate);
    for (std::optional<Rows> &need : member.needs)
      if (need)
        rates.push_back(&need->rate);
  }
  int64_t common = 0;
  for (const Size *rate : rates)
    common = std::gcd(common, coefficientOf(*rate));
  for (Size *rate : rates)
    *rate = floorDiv(*rate, common);
}

Size Chain::units() const {
  Size most = 0;
  for (const auto &[op, rows] : roots)
    most = max(most, ceilDiv(extentOf(op, rows.axis), rows.rate));
  return most;
}

bool Chain::hasHalos() const {
  return llvm::any_of(llvm::make_second_range(members),
                      [](const Member &m) { return m.rows.halo() > 0; });
}

bool Chain::hasStaticShapes() const {
  return llvm::all_of(members, [](const auto &member) {
    return extentOf(member.first, member.second.rows.axis).isStatic() &&
           asStatic(shapeOf(member.first->getResult(0)));
  });
}

//===--- Building ---------------------------------------------------------===//

static Range rangeFor(const Rows &rows, const Size &extent,
                      const Size &firstUnit, const Size &unitCount) {
  Size start = rows.advances * rows.rate * firstUnit,
       from = clamp(start - rows.before, 0, extent),
       to = min(start + rows.rate * unitCount + rows.after, extent);
  return {from, max(to - from, 0)};
}

SmallVector<Piece> Chain::build(graph::Builder &b, RangeFinder rangeOf) const {
  DenseMap<Operation *, Piece> pieces;
  for (const auto &[op, member] : llvm::reverse(members)) {
    b.setLoc(op->getLoc());
    SmallVector<Piece> operands;
    for (auto [need, operand] : llvm::zip(member.needs, op->getOperands())) {
      if (!need) {
        operands.push_back({operand});
        continue;
      }
      Size extent = shapeOf(operand)[need->axis];
      Piece source = pieces.lookup_or(operand.getDefiningOp(),
                                      Piece{operand, need->axis, {0, extent}});
      Range range = rangeOf(*need, extent);
      operands.push_back({source.rows(b, range), need->axis, range});
    }
    int64_t axis = member.rows.axis;
    Range range = rangeOf(member.rows, extentOf(op, axis));
    pieces[op] = {
        computeRows(b, op, axis, range, operands, member.footprint, *facts),
        axis, range};
  }
  return llvm::map_to_vector(roots, [&](const Root &root) {
    const Piece &piece = pieces.at(root.op);
    if (reduces(root.op, piece.axis))
      return piece;
    Range own = rangeOf(root.rows, extentOf(root.op, piece.axis));
    return Piece{piece.rows(b, own), piece.axis, own};
  });
}

/// A reduction leaves one row for each piece, and those are combined in turn.
void Chain::replaceRoot(graph::Builder &b, const Root &root,
                        Value joined) const {
  b.setLoc(root.op->getLoc());
  if (reduces(root.op, root.rows.axis))
    joined =
        b(joined).reduce(cast<ReduceOp>(root.op).getCombiner(), root.rows.axis);
  root.op->getResult(0).replaceAllUsesWith(joined);
}

void Chain::unroll(int64_t unitsPerPiece) const {
  graph::Builder b(roots.back().op);
  SmallVector<SmallVector<Expr>> parts(roots.size());
  for (int64_t first = 0; first < units().constantTerm();
       first += unitsPerPiece) {
    SmallVector<Piece> pieces =
        build(b, [&](const Rows &rows, const Size &extent) {
          return rangeFor(rows, extent, first, unitsPerPiece);
        });
    for (auto [own, piece] : llvm::zip(parts, pieces))
      own.push_back(b(piece.tensor));
  }
  for (auto [root, own] : llvm::zip(roots, parts)) {
    b.setLoc(root.op->getLoc());
    replaceRoot(b, root, b.concat(own, root.rows.axis));
  }
}

/// Moves what gives symbols their values to the start, so that it keeps no
/// kernels from being reordered.
static void hoistAssignments(Block &body) {
  auto assignments = llvm::to_vector(body.getOps<AssignOp>());
  for (AssignOp assign : llvm::reverse(assignments))
    assign->moveBefore(&body, body.begin());
}

Block *Chain::loop(const Size &unitsPerPiece) const {
  graph::Builder b(roots.back().op);
  Size trips = ceilDiv(units(), unitsPerPiece),
       index = b.newSymbol({0, trips.bounds().hi - 1});
  SmallVector<Type> types;
  for (const auto &[op, rows] : roots) {
    Shape shape(shapeOf(op->getResult(0)));
    shape[rows.axis] = reduces(op, rows.axis) ? trips : shape[rows.axis];
    types.push_back(
        TensorType::get(shape, typeOf(op->getResult(0)).getElementType()));
  }
  auto loop = LoopOp::create(b, types, index, trips, ValueRange(), Value());
  Block *body = b.createBlock(&loop.getBody());

  // Equal ranges get the same symbols, so the ops' types agree as they did.
  DenseMap<Attribute, Range> named;
  auto rangeOf = [&](const Rows &rows, const Size &extent) {
    Range range = rangeFor(rows, extent, index * unitsPerPiece, unitsPerPiece);
    auto [known, isNew] = named.try_emplace(
        b.getAttr<SizesAttr>(Shape{range.from, range.count}), range);
    if (isNew && dependsOnData(range.count)) {
      Size count =
          nameWithin(b, range.count,
                     clamp(rows.rate * unitsPerPiece + rows.halo(), 0, extent));
      known->second = {b.name(range.from, {0, extent.bounds().hi}), count};
    }
    return known->second;
  };
  SmallVector<Value> results;
  for (auto [root, piece, type] : llvm::zip(roots, build(b, rangeOf), types)) {
    b.setLoc(root.op->getLoc());
    results.push_back(plan::PlaceOp::create(
        b, type, piece.tensor, piece.axis,
        reduces(root.op, piece.axis) ? index : piece.range.from));
  }
  ResultsOp::create(b, results);
  hoistAssignments(*body);

  b.setInsertionPointAfter(loop);
  for (auto [root, result] : llvm::zip(roots, loop.getResults()))
    replaceRoot(b, root, result);
  return body;
}

void Chain::recompute() const {
  OpBuilder b(roots.back().op);
  IRMapping copies;
  for (Operation *op : llvm::reverse(llvm::make_first_range(members)))
    b.clone(*op, copies);
  for (const Root &root : roots)
    root.op->replaceAllUsesWith(copies.lookup(root.op));
}

} // namespace onnxc
