// The part of the walk that goes into the bodies of loops.

#include "lib/Support/Symbols.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"
#include "passes/Lower/Walk.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc::lower {

using Trip = graph::Builder::Trip;

/// The body of a loop, which may have to be lowered again for looser types.
/// Lowering changes it to suit the types, so that starts from a copy.
class Walk::Body {
public:
  /// It carries `count` values, from these positions of its arguments and its
  /// outputs on.
  struct Carried {
    size_t firstArgument, firstOutput, count;
  };

  Body(Walk &walk, Region &region, Carried carried = {0, 0, 0})
      : walk(walk), region(region), carried(carried),
        mark(walk.problems.mark()) {
    copy(region, original);
  }

  Results lower(graph::Builder &b, ArrayRef<Item> arguments) {
    llvm::SaveAndRestore outer(walk.repeating, walk.repeating + isUsed);
    if (walk.repeating > maxGrowingLoopNesting)
      unsupported("loops whose carried shapes change nest more than {0} deep",
                  maxGrowingLoopNesting);
    if (std::exchange(isUsed, true)) {
      walk.problems.dropSince(mark);
      walk.forget(region);
      Region fresh;
      copy(original, fresh);
      region.takeBody(fresh);
    }
    for (auto [parameter, argument] :
         llvm::zip(region.getArguments(), arguments))
      walk.bind(parameter, argument);
    Scope scope(walk, region.front(), *b.getBlock());
    walk.visitOps(region.front());
    if (walk.problems.hasErrorsSince(mark))
      throw InputUnknown();
    Results given = walk.outputsOf(region.front(), b);
    for (size_t k = 0; k < carried.count; ++k)
      keepSizes(b, given[carried.firstOutput + k],
                arguments[carried.firstArgument + k]);
    return given;
  }

private:
  static void copy(Region &from, Region &to) {
    IRMapping copies;
    from.cloneInto(&to, copies);
  }

  /// A carried size does not change merely by meeting another of its name.
  void keepSizes(graph::Builder &b, Item &next, const Item &first) {
    if (next.open || first.open || next.rank() != first.rank())
      return;
    size_t known = walk.dims.reasons().size();
    for (auto [is, was] : llvm::zip(next.shape(), first.shape()))
      if (is != was && withDeclaredNames(is) == withDeclaredNames(was))
        walk.dims.believeNames({was, is}, b.getLoc());
    for (const auto &reason : walk.dims.reasons().drop_front(known))
      b.require(reason.lhs, reason.relation, reason.rhs, reason.message);
    next = {inSizesOf(b, next, first.shape(), walk.dims), next.container};
  }

  Walk &walk;
  Region &region;
  Carried carried;
  size_t mark;
  Region original;
  bool isUsed = false;
};

static Item asTensor(const Item &x) {
  if (x.container)
    invalid("it cannot scan or collect {0}", describeType(x.container));
  return x;
}

namespace {

/// What a loop collects. The rank of a slice goes after the slices, if it is
/// open.
class Collected {
public:
  SmallVector<Expr> pack(graph::Builder &b, ArrayRef<Item> slices) {
    ranks = llvm::map_to_vector(slices, ranksOf);
    auto packed = llvm::to_vector_of<Expr>(llvm::map_range(slices, asTensor));
    for (const Item &slice : slices)
      if (slice.open)
        packed.push_back(rankAsTensor(b, slice));
    return packed;
  }

  Results unpack(graph::Builder &b, ArrayRef<Expr> packed) const {
    Results results;
    const Expr *ofTrips = packed.begin() + ranks.size();
    for (auto [stacked, some] : llvm::zip(packed, ranks)) {
      if (some.size() == 1) {
        results.emplace_back(stacked);
        continue;
      }
      Expr highest = max(ofTrips++->reduce(Combiner::Max, 0), some.front());
      results.push_back(
          stackOpenRanks(b, stacked, b.countOf(highest, some.back()), some));
    }
    return results;
  }

private:
  SmallVector<SmallVector<int64_t>> ranks;
};

/// What a loop carries. A value that may have several ranks is padded to the
/// highest, and its rank goes after the values.
class CarriedRanks {
public:
  /// Thrown when a trip gives a rank that the loop was not built for.
  struct Grown : std::exception {};

  explicit CarriedRanks(ArrayRef<Item> initial)
      : ranks(llvm::map_to_vector(initial, ranksOf)) {}

  void include(ArrayRef<Item> given) {
    bool hasGrown = false;
    for (auto [some, x] : llvm::zip(ranks, given))
      for (int64_t rank : ranksOf(x))
        if (rank <= maxOpenRank && !llvm::is_contained(some, rank)) {
          some.insert(llvm::lower_bound(some, rank), rank);
          hasGrown = true;
        }
    if (hasGrown)
      throw Grown();
  }

  SmallVector<Expr> pack(graph::Builder &b, ArrayRef<Item> values) const {
    SmallVector<Expr> packed, open;
    for (auto [value, some] : llvm::zip(values, ranks)) {
      Item x = restrictRank(b, value, some);
      packed.push_back(paddedTo(x, some.back()));
      if (some.size() > 1)
        open.push_back(rankAsTensor(b, x));
    }
    return joined<Expr>(packed, open);
  }

  /// Takes its own off the front of `packed`.
  Results unpack(graph::Builder &b, ArrayRef<Expr> &packed) const {
    Results values;
    const Expr *open = packed.begin() + ranks.size();
    for (auto [x, some] : llvm::zip(packed, ranks))
      values.push_back(
          some.size() == 1
              ? Item(x)
              : withOpenRank(x, b.countOf(*open++, some.back()), some));
    packed = {open, packed.end()};
    return values;
  }

private:
  SmallVector<SmallVector<int64_t>> ranks;
};

} // namespace

std::optional<Results> Walk::visitLoop(onnx::NodeOp node, Node &n) {
  graph::Builder &b = n.b;
  ArrayRef<Item> initial =
      n.inputs.drop_front(std::min<size_t>(n.inputs.size(), 2));
  size_t count = initial.size();
  if (n.numOutputs() < count)
    invalid("it carries {0} values, and has {1} outputs", count,
            n.numOutputs());
  Region &region = subgraphOf(node, "body", count + 2, n.numOutputs() + 1);
  // The importer has left a type on those that are declared as lists.
  auto shapes = llvm::map_to_vector(
      region.getArguments().take_front(2), [](Value argument) {
        auto declared = dyn_cast<TensorType>(argument.getType());
        return Shape(declared ? declared.getRank() : 0, 1);
      });
  Body body(*this, region, {2, 1, count});

  if (n[0] && !n.inputs[0].kind().isSignlessInteger(64))
    invalid("its trip count is not an int64");
  constexpr auto forever = static_cast<int64_t>(maxElements);
  Size limit = n[0] ? clamp(n.size(0), 0, forever) : forever;
  auto containers =
      llvm::map_to_vector(initial, [](const Item &x) { return x.container; });
  SmallVector<bool> endsPresent(count);
  CarriedRanks carried(initial);
  Collected collected;
  auto buildTrip = [&](const Size &index, ArrayRef<Expr> packed) {
    Results arguments{n.number(b.getI64Type(), index).reshape(shapes[0]),
                      n.number(b.getI1Type(), Size(1)).reshape(shapes[1])};
    llvm::append_range(arguments, carried.unpack(b, packed));
    for (auto [argument, container] :
         llvm::zip(llvm::drop_begin(arguments, 2), containers))
      argument.container = container;
    Results given = body.lower(b, arguments);

    Trip trip{{}, {}, asCondition(given.front())};
    MutableArrayRef<Item> nexts = MutableArrayRef<Item>(given).slice(1, count);
    for (auto [next, container, isPresent] :
         llvm::zip(nexts, containers, endsPresent)) {
      isPresent = isOptional(container) && !isOptional(next.container);
      if (isPresent)
        next = makeOptional(b, next);
      ContainerType common = commonContainer(container, next.container);
      trip.isStale |= std::exchange(container, common) != common;
    }
    carried.include(nexts);
    trip.carried = carried.pack(b, nexts);
    trip.collected =
        collected.pack(b, ArrayRef<Item>(given).drop_front(count + 1));
    return trip;
  };

  Expr starts = n[1] ? asCondition(n.inputs[1]) : Expr();
  std::optional<SmallVector<Expr>> values;
  while (!values) {
    try {
      values = b.loop(limit, starts, carried.pack(b, initial), buildTrip);
    } catch (const CarriedRanks::Grown &) {
      continue;
    }
  }

  ArrayRef<Expr> packed = *values;
  Results results = carried.unpack(b, packed);
  for (auto [result, container, isPresent] :
       llvm::zip(results, containers, endsPresent)) {
    result.container = container;
    if (isPresent) {
      b.require(1, Relation::AtMost, result.dim(0),
                "it made no trip, and its optional is empty");
      result = unbox(b, result.take(0, 0), container.getItem());
    }
  }
  llvm::append_range(results, collected.unpack(b, packed));
  return results;
}

std::optional<Results> Walk::visitScan(onnx::NodeOp node, Node &n) {
  size_t scanned = n.count("num_scan_inputs");
  if (scanned > n.inputs.size() || n.inputs.size() - scanned > n.numOutputs())
    invalid("it cannot scan {0} of {1} inputs, with {2} outputs", scanned,
            n.inputs.size(), n.numOutputs());
  size_t states = n.inputs.size() - scanned, outputs = n.numOutputs() - states;
  Body body(*this, subgraphOf(node, "body", n.inputs.size(), n.numOutputs()),
            {0, 0, states});

  auto inputs = llvm::to_vector_of<Expr>(llvm::map_range(n.inputs, asTensor));
  Axes axes = n.list("scan_input_axes", scanned, 0);
  MutableArrayRef<Expr> sequences = MutableArrayRef(inputs).drop_front(states);
  for (auto [x, axis, isBackward] : llvm::zip(
           sequences, axes, n.list("scan_input_directions", scanned, 0))) {
    axis = resolveAxis(axis, x.rank());
    n.b.require(x.dim(axis), Relation::Equal, sequences[0].dim(axes[0]),
                "it scans lengths of both {0} and {1}");
    x = isBackward ? x.flip(axis) : x;
  }

  Collected collected;
  SmallVector<Expr> values = n.b.loop(
      sequences[0].dim(axes[0]), {}, ArrayRef(inputs).take_front(states),
      [&](const Size &index, ArrayRef<Expr> carried) {
        Results arguments(carried.begin(), carried.end());
        for (auto [x, axis] : llvm::zip(sequences, axes))
          arguments.emplace_back(x.take(axis, index));
        Results given = body.lower(n.b, arguments);
        Trip trip;
        for (auto [next, state] : llvm::zip(given, carried))
          trip.carried.push_back(
              restrictRank(n.b, asTensor(next), state.rank()));
        trip.collected =
            collected.pack(n.b, ArrayRef<Item>(given).drop_front(states));
        return trip;
      });

  Results results(values.begin(), values.begin() + states);
  MutableArrayRef<Expr> stacked = MutableArrayRef(values).drop_front(states);
  for (auto [y, isBackward] :
       llvm::zip(stacked, n.list("scan_output_directions", outputs, 0)))
    y = isBackward ? y.flip(0) : y;
  Results unpacked = collected.unpack(n.b, stacked);
  for (auto [y, axis] :
       llvm::zip(unpacked, n.list("scan_output_axes", outputs, 0))) {
    if (y.open && axis != 0)
      unsupported("the rank of a scan output differs between runs, and its "
                  "axis is not 0");
    Axes order = axesBetween(1, y.rank());
    order.insert(order.begin() + resolveAxis(axis, y.rank()), 0);
    results.push_back(y.open ? y : Item(y.transpose(order)));
  }
  return results;
}

/// A loop that collects the handles of what its body gives.
std::optional<Results> Walk::visitSequenceMap(onnx::NodeOp node, Node &n) {
  Body body(*this, subgraphOf(node, "body", n.inputs.size(), n.numOutputs()));
  for (auto [position, x] : llvm::enumerate(n.inputs)) {
    if (x.container ? x.container.getKind() != ContainerKind::Sequence
                    : position == 0)
      invalid("its input {0} is not a sequence", position);
    if (x.container)
      n.b.require(x.dim(0), Relation::Equal, n[0].dim(0),
                  "its sequences have {0} and {1} items");
  }

  Results results;
  SmallVector<Expr> handles =
      n.b.loop(n[0].dim(0), {}, {}, [&](const Size &index, ArrayRef<Expr>) {
        Results arguments;
        for (const Item &x : n.inputs)
          arguments.push_back(
              x.container ? unbox(n.b, x.take(0, index), x.container.getItem())
                          : x);
        Trip trip;
        for (const Item &y : body.lower(n.b, arguments)) {
          trip.collected.push_back(box(n.b, y));
          results.emplace_back(
              Expr(),
              ContainerType::get(ContainerKind::Sequence, itemTypeOf(y)));
        }
        return trip;
      });
  for (auto [result, value] : llvm::zip(results, handles))
    result = {value, result.container};
  return results;
}

std::optional<Results> Walk::visitSearch(onnx::NodeOp node, Node &n) {
  onnx::Schema::of(node)->checkTypes(llvm::map_to_vector(
      n.inputs, [](const Item &x) { return x ? x.kind() : nullptr; }));
  std::map<StringRef, Body> bodies;
  auto call = [&](StringRef name, ArrayRef<Expr> arguments) {
    Region *region = node.findSubgraph(name);
    if (!region || region->getNumArguments() != arguments.size())
      invalid("its {0} must have {1} inputs", name, arguments.size());
    Results items(arguments.begin(), arguments.end());
    SmallVector<Expr> results;
    for (const Item &x : bodies.try_emplace(name, *this, *region)
                             .first->second.lower(n.b, items))
      if (results.push_back(asTensor(x)); x.open)
        unsupported("the rank of an output of its {0} differs between runs",
                    name);
    return results;
  };
  return lowerSearch(node, n, call);
}

} // namespace onnxc::lower
