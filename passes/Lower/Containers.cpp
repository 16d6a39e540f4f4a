// Sequences and optionals.
//
// A container is a vector of handles, so inserting into one is a concatenation
// and taking from one is a slice. An item that can be followed back to where it
// was put in is used directly, and a container that is only taken apart again
// costs nothing at run time.

#include "dialects/Onnx/Producer.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"

namespace onnxc::lower {

Expr box(graph::Builder &b, const Item &x) {
  return b.call(Purity::Run, "box", x, TensorType::get({}, b.getI64Type()),
                rankOf(x))[0];
}

/// What was boxed to give this element, if that can be seen.
static Expr findBoxed(graph::Builder &b, Expr handles, int64_t position) {
  auto call =
      graph::originOf(handles, position).first.getDefiningOp<graph::CallOp>();
  bool isSeen =
      call && call.getRoutine() == "box" && asStatic(call.getParameters());
  return isSeen ? b(call.getOperand(0)) : Expr();
}

static Item unboxAnyRank(graph::Builder &b, Expr handle, Type element) {
  Expr sizes =
      b.call(Purity::Run, "padded_shape", handle,
             TensorType::get(Size(1 + maxOpenRank), b.getI64Type()))[0];
  Shape shape;
  for (int64_t axis : llvm::seq(maxOpenRank))
    shape.push_back(
        b.countOf(sizes.take(0, 1 + axis), static_cast<int64_t>(maxElements)));
  Size rank = b.countOf(sizes.take(0, 0), maxOpenRank);
  return withOpenRank(b.call(Purity::Run, "unbox_padded", handle,
                             TensorType::get(shape, element))[0],
                      rank, axesBetween(0, maxOpenRank + 1));
}

Item unbox(graph::Builder &b, Expr handle, Type type) {
  auto container = dyn_cast<ContainerType>(type);
  if (Expr known = findBoxed(b, handle, 0))
    return {known, container};
  if (container)
    type = RankedTensorType::get(container.getKey() ? 2 : ShapedType::kDynamic,
                                 b.getI64Type());
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked)
    return unboxAnyRank(b, handle, innermostElement(type));

  Shape shape(ranked.getShape());
  Expr sizes =
      b.call(Purity::Run, "shape", handle,
             TensorType::get(Size(ranked.getRank()), b.getI64Type()))[0];
  for (int64_t axis : llvm::seq(ranked.getRank()))
    if (ranked.isDynamicDim(axis))
      shape[axis] =
          b.countOf(sizes.take(0, axis), static_cast<int64_t>(maxElements));
  return {b.call(Purity::Run, "unbox", handle,
                 TensorType::get(shape, ranked.getElementType()))[0],
          container};
}

Type itemTypeOf(const Item &x) {
  if (x.container)
    return x.container;
  if (x.open)
    return UnrankedTensorType::get(x.elementType());
  auto sizes = llvm::map_to_vector(x.shape(), [](const Size &size) {
    return size.asStatic().value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(sizes, x.elementType());
}

Type commonItemType(Type a, Type b) {
  auto first = dyn_cast<ContainerType>(a), second = dyn_cast<ContainerType>(b);
  if (innermostElement(a) != innermostElement(b) || !first != !second ||
      (first && (first.getKind() != second.getKind() ||
                 first.getKey() != second.getKey())))
    invalid("a value is both {0} and {1}", describeType(a), describeType(b));
  if (first)
    return ContainerType::get(first.getKind(),
                              commonItemType(first.getItem(), second.getItem()),
                              first.getKey());
  if (!isa<ShapedType>(a) || !isa<ShapedType>(b))
    return isa<ShapedType>(a) ? a : b;
  auto x = dyn_cast<RankedTensorType>(a), y = dyn_cast<RankedTensorType>(b);
  if (!x || !y || x.getRank() != y.getRank())
    return UnrankedTensorType::get(innermostElement(a));
  SmallVector<int64_t> sizes;
  for (auto [own, other] : llvm::zip(x.getShape(), y.getShape()))
    sizes.push_back(own == other ? own : ShapedType::kDynamic);
  return RankedTensorType::get(sizes, x.getElementType());
}

static Item containerOf(graph::Builder &b, ContainerKind kind,
                        ArrayRef<Item> items, Type type) {
  SmallVector<Expr> handles{b.zeros(Size(0), b.getI64Type())};
  for (const Item &item : items) {
    handles.push_back(box(b, item).reshape(Size(1)));
    type = commonItemType(type, itemTypeOf(item));
  }
  return {b.concat(handles, 0), ContainerType::get(kind, type)};
}

Item makeOptional(graph::Builder &b, const Item &x) {
  return containerOf(b, ContainerKind::Optional, x, itemTypeOf(x));
}

//===--- Optionals --------------------------------------------------------===//

bool isOptional(ContainerType type) {
  return type && type.getKind() == ContainerKind::Optional;
}

static Results lowerOptional(Node &n) {
  if (n[0])
    return makeOptional(n.b, n.inputs[0]);
  auto type = dyn_cast_or_null<TypeAttr>(n.attribute("type"));
  if (!type)
    invalid("it has neither an input nor a type");
  const ElementType *element =
      ElementType::find(innermostElement(type.getValue()));
  if (!element->isSupported())
    unsupported("the type {0} is not implemented", element->name);
  return containerOf(n.b, ContainerKind::Optional, {}, type.getValue());
}

static Results lowerOptionalHasElement(Node &n) {
  return n.number(n.b.getI1Type(), !n[0] ? 0
                                   : isOptional(n.inputs[0].container)
                                       ? n[0].dim(0)
                                       : 1);
}

static Results lowerOptionalGetElement(Node &n) {
  if (!isOptional(n.inputs[0].container))
    return n.inputs[0];
  n.b.require(1, Relation::AtMost, n[0].dim(0), "its optional is empty");
  return unbox(n.b, n[0].take(0, 0), n.inputs[0].container.getItem());
}

//===--- Sequences --------------------------------------------------------===//

/// The position that an input gives, or else `last`, which is the greatest.
static Size positionIn(Node &n, size_t input, const Size &last) {
  Size length = n[0].dim(0), position = n[input] ? n.size(input) : last;
  n.b.require(position, Relation::AtMost, last,
              "position {0} is past the last, {1}");
  n.b.require(-length, Relation::AtMost, position,
              "position {1} is before the first, {0}");
  return n[input] ? n.b.name(position + isBelow(position, 0) * length,
                             {0, length.bounds().hi})
                  : last;
}

/// With `removed` items at a position replaced by `added`.
static Item splice(Node &n, const Size &position, int64_t removed,
                   ArrayRef<Item> added) {
  Item middle = containerOf(n.b, ContainerKind::Sequence, added,
                            n.inputs[0].container.getItem());
  Expr all = n[0];
  Size after = position + removed;
  return {n.b.concat({all.slice(0, 0, position), middle,
                      all.slice(0, after, all.dim(0) - after)},
                     0),
          middle.container};
}

static Results lowerSequenceAt(Node &n) {
  return unbox(n.b, n[0].take(0, positionIn(n, 1, n[0].dim(0) - 1)),
               n.inputs[0].container.getItem());
}

static Results lowerConcatFromSequence(Node &n) {
  n.b.require(1, Relation::AtMost, n[0].dim(0), "its sequence is empty");
  int64_t isNew = n.integer("new_axis") != 0;
  Type type = n.inputs[0].container.getItem();
  SmallVector<Expr> parts;
  for (int64_t k : llvm::seq(n[0].dim(0).asStatic().value_or(0))) {
    Expr part = findBoxed(n.b, n[0], k);
    if (!part)
      break;
    parts.push_back(part);
  }
  if (n[0].dim(0) == std::ssize(parts)) {
    int64_t axis = resolveAxis(n.integer("axis"), parts[0].rank() + isNew);
    for (Expr &part : parts) {
      expectRankAtLeast(part, axis + 1 - isNew);
      part = isNew ? part.unsqueeze(axis) : part;
    }
    return n.b.concat(parts, axis);
  }

  int64_t axis = n.integer("axis");
  if (auto ranked = dyn_cast<RankedTensorType>(type)) {
    axis = resolveAxis(axis, ranked.getRank() + isNew);
    SmallVector<int64_t> sizes(ranked.getShape());
    *(isNew ? sizes.insert(sizes.begin() + axis, 0) : &sizes[axis]) =
        ShapedType::kDynamic;
    type = ranked.clone(sizes);
  }
  Expr whole =
      n.b.call(Purity::Run, "join", n[0], TensorType::get({}, n.b.getI64Type()),
               {axis, isNew})[0];
  return unbox(n.b, whole, type);
}

static Results lowerSplitToSequence(Node &n) {
  constexpr int64_t maxUnrolled = 256;
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Size size = x.dim(axis), count;
  bool keepsAxis = n.integer("keepdims") != 0;
  // The start and the length of each part.
  std::function<std::pair<Size, Size>(const Size &)> partAt;
  if (n[1] && n[1].rank() > 0) {
    Expr lengths = n[1].flatten().cast(n.b.getI64Type());
    count = lengths.dim(0);
    keepsAxis = true;
    n.requireAll((lengths >= 0) & (lengths <= size),
                 "{0} of its parts have a length out of range");
    n.b.require(n.b.sizesOf(lengths.reduce(Combiner::Sum, 0))[0],
                Relation::Equal, size, "its parts add up to {0}, not {1}");
    Expr ends = lengths.reshape({1, count, 1}).scan(Combiner::Sum).flatten();
    partAt = [&n, lengths, ends, size](const Size &k) {
      Size length = n.b.countOf(lengths.take(0, k), size);
      Expr end = k.isStatic()
                     ? lengths.slice(0, 0, k + 1).reduce(Combiner::Sum, 0)
                     : ends.take(0, k);
      return std::pair(n.b.countOf(end, size) - length, length);
    };
  } else {
    Size length = n[1] ? n.size(1) : 1;
    n.b.require(1, Relation::AtMost, length, "a part cannot have the size {1}");
    // The text ignores `keepdims` beside a split. PyTorch writes `unbind` with
    // a split of one, and means it.
    keepsAxis |=
        provedDifferent(length, 1) || (n[1] && onnx::followsText(n.origin));
    if (!keepsAxis) {
      n.b.require(length, Relation::Equal, 1,
                  "with keepdims = 0, a part cannot have the size {0}");
      length = 1;
    }
    count = max(ceilDiv(size, length), 0);
    partAt = [length, size](const Size &k) {
      return std::pair(
          k * length, length == 1 ? 1 : max(min(length, size - k * length), 0));
    };
  }
  auto item = [&](const Size &k) {
    auto [start, length] = partAt(k);
    return keepsAxis ? x.slice(axis, start, length) : x.take(axis, start);
  };

  if (count.asStatic().value_or(INT64_MAX) <= maxUnrolled) {
    SmallVector<Item> items;
    for (int64_t k : llvm::seq(count.constantTerm()))
      items.emplace_back(item(k));
    return containerOf(n.b, ContainerKind::Sequence, items, x.elementType());
  }
  Type type;
  Expr handles = n.b.loop(count, {}, {}, [&](const Size &k, ArrayRef<Expr>) {
    Expr part = item(k);
    type = itemTypeOf(part);
    return graph::Builder::Trip{{}, {box(n.b, part)}};
  })[0];
  return Item(handles, ContainerType::get(ContainerKind::Sequence, type));
}

static constexpr Rule containerRules[] = {
    {"ConcatFromSequence", "axis new_axis", lowerConcatFromSequence},
    {"Optional", "type", lowerOptional},
    {"OptionalGetElement", "", lowerOptionalGetElement},
    {"OptionalHasElement", "", lowerOptionalHasElement},
    {"SequenceAt", "", lowerSequenceAt},
    {"SequenceConstruct", "",
     [](Node &n) -> Results {
       return containerOf(n.b, ContainerKind::Sequence, n.inputs,
                          n[0].elementType());
     }},
    {"SequenceEmpty", "dtype",
     [](Node &n) -> Results {
       return containerOf(n.b, ContainerKind::Sequence, {},
                          n.type("dtype", n.b.getF32Type()));
     }},
    {"SequenceErase", "",
     [](Node &n) -> Results {
       return splice(n, positionIn(n, 1, n[0].dim(0) - 1), 1, {});
     }},
    {"SequenceInsert", "",
     [](Node &n) -> Results {
       return splice(n, positionIn(n, 2, n[0].dim(0)), 0, n.inputs[1]);
     }},
    {"SequenceLength", "", FORMULA(n.number(n.b.getI64Type(), x.dim(0)))},
    {"SplitToSequence", "axis keepdims", lowerSplitToSequence},
};
constexpr Family containerOps{"", Family::Moves, containerRules};

} // namespace onnxc::lower
