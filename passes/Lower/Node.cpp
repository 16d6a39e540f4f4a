#include "passes/Lower/Node.h"

#include "passes/Lower/Rounding.h"

namespace onnxc::lower {

//===--- Applying a rule --------------------------------------------------===//

Expr sumOver(graph::Builder &b, const Size &count,
             function_ref<Expr(Expr)> term) {
  constexpr int64_t mostWrittenOut = 5;
  int64_t known = count.asStatic().value_or(0);
  if (known < 1 || known > mostWrittenOut)
    return b.fold(Combiner::Sum, count, [&](Indices i) { return term(i[0]); });
  Expr sum = term(b.index(0));
  for (int64_t i = 1; i < known; ++i)
    sum = sum + term(b.index(i));
  return sum;
}

Expr widened(Expr x) {
  if (!x || !isNarrowFloat(x.elementType()))
    return x;
  return x.cast(Float32Type::get(x.elementType().getContext()));
}

Results Node::lower() {
  auto [rule, family] = findRule(schema);
  schema.checkTypes(llvm::map_to_vector(
      inputs, [](const Item &x) { return x ? x.kind() : Type(); }));

  // An op that only moves elements leaves halves as they are, unless one of
  // them has not been rounded yet.
  bool computes = family->work == Family::Computes;
  SmallVector<size_t> narrow;
  for (size_t input : llvm::seq(inputs.size()))
    if (inputs[input] && isNarrowFloat(inputs[input].elementType()) &&
        (computes || llvm::any_of(llvm::seq(numOutputs()), [&](size_t output) {
           return schema.shareType(input, output);
         })))
      narrow.push_back(input);
  if (!computes && llvm::none_of(narrow, [&](size_t input) {
        return static_cast<bool>(unrounded(b, inputs[input]));
      }))
    return rule->lower(*this);

  SmallVector<Item> wide(inputs);
  for (size_t input : narrow)
    wide[input] = widenedOperand(b, inputs[input]);
  Node computing(schema, options, b, strings, wide, wanted);
  computing.origin = origin;
  Block::iterator end = b.getInsertionPoint();
  Operation *before = end == b.getBlock()->begin() ? nullptr : &*std::prev(end);
  Results results = rule->lower(computing);
  Type half;
  for (auto [output, result] : llvm::enumerate(results))
    for (size_t input : narrow)
      if (result && result.isFloat() && schema.shareType(input, output)) {
        result = result.with(rounded(b, result, inputs[input].elementType()));
        if (unrounded(b, result))
          half = result.elementType();
      }
  if (half)
    noteNodeType(
        {before ? std::next(before->getIterator()) : b.getBlock()->begin(),
         end},
        half);
  return results;
}

Results Node::as(StringRef op, ArrayRef<Expr> operands,
                 ArrayRef<NamedAttribute> attributes, size_t outputs) const {
  // Of two attributes with one name, the later counts.
  NamedAttrList list;
  for (NamedAttribute attribute : attributes)
    list.set(attribute.getName(), attribute.getValue());
  std::optional<onnx::Schema> other = onnx::Schema::find("", op, INT32_MAX);
  auto items = llvm::to_vector_of<Item>(operands);
  SmallVector<bool> all(outputs, true);
  Node node(other.value_or(schema), list.getDictionary(b.getContext()), b,
            strings, items, all);
  return findRule(node.schema).first->lower(node);
}

StringRef Node::name() const {
  SmallVector<StringRef> names = nodeNames(b.getLoc());
  return names.empty() ? "" : names.front();
}

//===--- Inputs -----------------------------------------------------------===//

Expr Node::scalar(size_t position) const {
  Expr x = (*this)[position];
  if (x && provedDifferent(product(x.shape()), 1))
    invalid("its input '{0}' has shape {1}, and should be a scalar",
            schema.inputName(position), toString(x.shape()));
  return x ? x.reshape({}) : x;
}

Shape Node::sizes(size_t position) const {
  // A list has an entry or two for each axis, or one for each output. The work
  // on it is at least quadratic.
  int64_t longest = std::max<int64_t>(4 * maxRank, std::ssize(wanted));
  Size length = product(inputs[position].shape());
  if (length.asStatic().value_or(INT64_MAX) > longest)
    throw OpenLength(inputs[position],
                     formatv("its input '{0}' decides a shape, and its length "
                             "of {1} is not a small constant",
                             schema.inputName(position), length));
  return sizes(position, length.constantTerm());
}

Shape Node::sizes(size_t position, int64_t length) const {
  b.require(product(inputs[position].shape()), Relation::Equal, length,
            "its input '" + std::string(schema.inputName(position)) +
                "' has {0} entries, and needs {1}");
  return b.sizesOf(inputs[position].reshape(Size(length)));
}

static Axes withoutRepeats(ArrayRef<int64_t> axes, int64_t rank,
                           Location user) {
  Axes distinct;
  for (int64_t axis : axes)
    if (llvm::is_contained(distinct, resolveAxis(axis, rank)))
      emitWarning(user) << "an axis is given twice; it counts once";
    else
      distinct.push_back(resolveAxis(axis, rank));
  return distinct;
}

Shape Node::axes(size_t position, int64_t rank,
                 std::optional<int64_t> length) const {
  checkRank(rank);
  // ONNX Runtime takes the axes of these ops as a set.
  bool reduces = schema.name().starts_with("Reduce");
  bool isSet = reduces || schema.name() == "Squeeze";
  Shape given = length ? sizes(position, *length) : sizes(position), resolved;
  if (std::optional<Axes> known = asStatic(given))
    return Shape(ArrayRef(isSet ? withoutRepeats(*known, rank, b.getLoc())
                                : resolveAxes(*known, rank)));
  // In a run, an axis can repeat only where that leaves the rank alone.
  bool mayRepeat = reduces && integer("keepdims");
  if (std::ssize(given) > rank && !mayRepeat)
    invalid("it has {0} axes for rank {1}", given.size(), rank);
  for (const Size &axis : given) {
    b.require(axis, Relation::AtMost, rank - 1,
              "axis {0} is past the last, {1}");
    b.require(-rank, Relation::AtMost, axis,
              "axis {1} is before the first, {0}");
    Size own = b.name(axis + isBelow(axis, 0) * rank,
                      {0, static_cast<double>(rank - 1)});
    for (const Size &earlier : resolved)
      if (mayRepeat) // Then it becomes one that no tensor has.
        own = b.name(choose(isEqual(own, earlier), -1, own),
                     {-1, static_cast<double>(rank - 1)});
      else
        b.require(isEqual(own, earlier), Relation::Equal, 0,
                  "an axis is given twice");
    resolved.push_back(own);
  }
  return resolved;
}

Expr Node::checked(Expr index, const Size &extent) const {
  return b.make<graph::CheckedIndexOp>(index.cast(b.getI64Type()), extent,
                                       name());
}

void Node::requireAll(Expr conditions, StringRef message) const {
  Expr failures = logicalNot(conditions).flatten().cast(b.getI64Type());
  b.require(b.countOf(failures.reduce(Combiner::Sum, 0), failures.dim(0)),
            Relation::Equal, 0, message);
}

//===--- Attributes -------------------------------------------------------===//

Attribute Node::attribute(StringRef name) const {
  Attribute given = options.get(name);
  return given ? given : schema.defaultOf(name, b.getContext());
}

template <typename Kind>
static Kind required(const Node &n, StringRef name) {
  auto value = dyn_cast_or_null<Kind>(n.attribute(name));
  if (!value)
    invalid("it lacks the attribute '{0}'", name);
  return value;
}

int64_t Node::integer(StringRef name) const {
  return required<IntegerAttr>(*this, name).getInt();
}

double Node::real(StringRef name) const {
  return required<FloatAttr>(*this, name).getValueAsDouble();
}

StringRef Node::string(StringRef name) const {
  return required<StringAttr>(*this, name);
}

int64_t Node::count(StringRef name, int64_t least) const {
  int64_t value = integer(name);
  if (value < least || value > maxDimension)
    invalid("its attribute '{0}' cannot be {1}", name, value);
  return value;
}

SmallVector<int64_t> Node::list(StringRef name, size_t count,
                                int64_t otherwise) const {
  if (!attribute(name))
    return SmallVector<int64_t>(count, otherwise);
  if (integers(name).size() != count)
    invalid("its attribute '{0}' has {1} entries, and needs {2}", name,
            integers(name).size(), count);
  return llvm::to_vector(integers(name));
}

ArrayRef<int64_t> Node::integers(StringRef name) const {
  auto given = cast_or_null<DenseI64ArrayAttr>(attribute(name));
  return given ? given.asArrayRef() : ArrayRef<int64_t>();
}

ArrayRef<float> Node::reals(StringRef name) const {
  auto given = cast_or_null<DenseF32ArrayAttr>(attribute(name));
  return given ? given.asArrayRef() : ArrayRef<float>();
}

SmallVector<StringRef> Node::texts(StringRef name) const {
  auto given = cast_or_null<ArrayAttr>(attribute(name));
  return given ? llvm::to_vector_of<StringRef>(
                     given.getAsValueRange<StringAttr>())
               : SmallVector<StringRef>();
}

Attribute Node::firstOf(ArrayRef<StringRef> names) const {
  for (StringRef name : names) {
    Attribute value = options.get(name);
    auto numbers = dyn_cast_or_null<DenseArrayAttr>(value);
    auto list = dyn_cast_or_null<ArrayAttr>(value);
    if (auto unread = dyn_cast_or_null<onnx::UnreadAttr>(value))
      unsupported("its attribute '{0}' is {1}", name, unread.getKind());
    if (numbers ? numbers.getSize() > 0
        : list  ? !list.empty()
                : static_cast<bool>(value))
      return value;
  }
  return {};
}

Type Node::type(StringRef name, Type otherwise) const {
  if (otherwise && (!attribute(name) || integer(name) == 0))
    return otherwise;
  const ElementType *element = ElementType::find(integer(name));
  if (!element)
    invalid("its attribute '{0}' is the unknown type {1}", name, integer(name));
  if (!element->isSupported())
    unsupported("the type {0} is not implemented", element->name);
  return element->get(b.getContext());
}

Type Node::numberType(StringRef name, Type otherwise) const {
  Type result = type(name, otherwise);
  if (isString(result))
    invalid("it cannot give strings");
  return result;
}

//===--- Constants --------------------------------------------------------===//

uint64_t Strings::number(StringAttr text) {
  auto [entry, isNew] = known.try_emplace(stringNumber(text), text);
  if (entry->second != text || (entry->first == 0 && !text.empty()))
    unsupported("the string '{0}' has the same hash as another",
                text.getValue());
  return entry->first;
}

Expr Strings::constant(graph::Builder &b, ArrayRef<int64_t> shape,
                       ArrayRef<StringRef> texts) {
  auto numbers = llvm::map_to_vector(
      texts, [&](StringRef text) { return number(b.getStringAttr(text)); });
  std::string bytes(reinterpret_cast<const char *>(numbers.data()),
                    numbers.size_in_bytes());
  return b.constant(storeConstant(shape, stringType(b.getContext()),
                                  OwnedBytes::adopt(std::move(bytes))));
}

Expr storedTensor(graph::Builder &b, Strings &strings, Attribute value) {
  if (auto unread = dyn_cast<onnx::UnreadAttr>(value))
    unsupported("it is {0}", unread.getKind());
  if (auto text = dyn_cast<StringAttr>(value))
    return strings.constant(b, {}, text.getValue());
  if (auto list = dyn_cast<ArrayAttr>(value))
    return strings.constant(
        b, std::ssize(list),
        llvm::to_vector_of<StringRef>(list.getAsValueRange<StringAttr>()));
  if (auto texts = dyn_cast<DenseStringElementsAttr>(value))
    return strings.constant(b, texts.getType().getShape(),
                            llvm::to_vector(texts.getValues<StringRef>()));
  if (auto list = dyn_cast<DenseArrayAttr>(value))
    return b.constant(storeConstant(list.getSize(), list.getElementType(),
                                    {list.getRawData(), nullptr}));
  if (auto tensor = dyn_cast<ElementsAttr>(value))
    return b.constant(tensor);
  if (!isa<IntegerAttr, FloatAttr>(value))
    unsupported("an attribute that is a type cannot be a tensor");
  return b.make<graph::LiteralOp>(
      TensorType::get({}, cast<TypedAttr>(value).getType()),
      cast<TypedAttr>(value));
}

Expr Node::constant(Attribute value) const {
  return storedTensor(b, strings, value);
}

//===--- Axes and ranks ---------------------------------------------------===//

int64_t resolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    invalid("axis {0} is out of range for rank {1}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes resolveAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes resolved;
  for (int64_t axis : axes) {
    if (llvm::is_contained(resolved, resolveAxis(axis, rank)))
      invalid("axis {0} is given twice", axis);
    resolved.push_back(resolveAxis(axis, rank));
  }
  return resolved;
}

void expectRank(Expr x, int64_t rank) {
  if (x.rank() != rank)
    invalid("an input has shape {0}, and needs a rank of {1}",
            toString(x.shape()), rank);
}

void expectRankAtLeast(Expr x, int64_t rank) {
  if (x.rank() < rank)
    invalid("an input has shape {0}, and needs a rank of at least {1}",
            toString(x.shape()), rank);
}

Expr alongChannels(Expr values, int64_t rank) {
  if (values.rank() < 1 || values.rank() >= rank)
    invalid("values for each channel cannot have the shape {0}",
            toString(values.shape()));
  Shape shape(values.shape());
  shape.resize(rank - 1, 1);
  return values.reshape(shape);
}

} // namespace onnxc::lower
