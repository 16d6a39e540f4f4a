#include "dialects/Graph/Evaluate.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace onnxc::graph {

using Known = std::optional<Number>;
using Indices = SmallVector<int64_t>;

static int64_t toInteger(const APInt &bits, Type type) {
  return type.isInteger(1) || type.isUnsignedInteger()
             ? static_cast<int64_t>(bits.getZExtValue())
             : bits.getSExtValue();
}

static APInt toBits(int64_t value, Type type) {
  return APInt(64, value).trunc(type.getIntOrFloatBitWidth());
}

/// Rounds or wraps to what `type` holds. A symbolic size must fit as it is.
static Known narrow(const Known &number, Type type) {
  if (!number)
    return std::nullopt;
  if (const auto *real = std::get_if<double>(&*number)) {
    if (type.getIntOrFloatBitWidth() < 16)
      return std::nullopt; // Kernels know how each of these overflows.
    return FloatAttr::get(type, *real).getValueAsDouble();
  }
  const Size &size = std::get<Size>(*number);
  if (size.isStatic())
    return toInteger(toBits(size.constantTerm(), type), type);
  auto lowest = std::get<Size>(identityOf(Combiner::Max, type));
  auto highest = std::get<Size>(identityOf(Combiner::Min, type));
  if (size.length() <= maxFormulaLength && provedAtMost(lowest, size) &&
      provedAtMost(size, highest))
    return size;
  return std::nullopt;
}

/// a < b, as a size that is 0 or 1.
static std::optional<Size> isLess(const Size &a, const Size &b) {
  if (provedAtMost(b, a))
    return 0;
  if ((a.isStatic() && b.isStatic()) || provedLess(a, b))
    return 1;
  Bounds gap = (b - a).bounds();
  if (std::max(-gap.lo, gap.hi) >= 0x1p62)
    return std::nullopt;
  return clamp(b - a, 0, 1);
}

static std::optional<Size> truncatedDiv(const Size &a, const Size &b) {
  if (b == -1)
    return -a;
  if (a.isStatic() && b.isStatic() && b != 0)
    return a.constantTerm() / b.constantTerm();
  // Where a free dimension makes the divisor zero, ONNX defines no result.
  if (provedAtMost(0, a) && provedAtMost(0, b) && b != 0)
    return floorDiv(a, b);
  return std::nullopt;
}

/// A pointwise op on integers; a unary op ignores `b`.
static Known applyToSizes(Operation *op, const Size &a, const Size &b) {
  if (isa<AddOp>(op))
    return a + b;
  if (isa<SubOp>(op))
    return a - b;
  if (isa<MulOp>(op))
    return a * b;
  if (isa<NegOp>(op))
    return -a;

  Type type = elementTypeOf(op->getOperand(0).getType());
  if (type.isUnsignedInteger(64) && !provedAtMost(0, min(a, b)))
    return std::nullopt; // Sizes order and divide as signed numbers.
  if (isa<MinOp>(op) || (isa<AndOp>(op) && type.isInteger(1)))
    return min(a, b);
  if (isa<MaxOp>(op) || (isa<OrOp>(op) && type.isInteger(1)))
    return max(a, b);
  if (isa<XorOp>(op) && type.isInteger(1))
    return max(a, b) - min(a, b);
  if (isa<AbsOp>(op))
    return max(a, -a);
  if (isa<DivOp>(op))
    return truncatedDiv(a, b);
  if (auto quotient = truncatedDiv(a, b);
      isa<RemOp>(op) && quotient && provedDifferent(b, 0))
    return a - *quotient * b;

  std::optional<Size> less = isLess(a, b), greater = isLess(b, a);
  if (isa<LessOp>(op))
    return less;
  if (isa<AtMostOp>(op) && greater)
    return 1 - *greater;
  if (isa<EqualOp>(op) && less && greater)
    return 1 - *less - *greater;
  return std::nullopt;
}

/// A pointwise op on floats; a unary op ignores `b`.
static Known applyToReals(Operation *op, double a, double b) {
  return TypeSwitch<Operation *, Known>(op)
      .Case([&](AddOp) { return a + b; })
      .Case([&](SubOp) { return a - b; })
      .Case([&](MulOp) { return a * b; })
      .Case([&](DivOp) { return a / b; })
      .Case([&](MinOp) { return b < a || std::isnan(b) ? b : a; })
      .Case([&](MaxOp) { return a < b || std::isnan(b) ? b : a; })
      .Case([&](NegOp) { return -a; })
      .Case([&](AbsOp) { return std::abs(a); })
      .Case([&](FloorOp) { return std::floor(a); })
      .Case([&](CeilOp) { return std::ceil(a); })
      .Case([&](SqrtOp) { return std::sqrt(a); })
      .Case([&](EqualOp) { return Size(a == b); })
      .Case([&](LessOp) { return Size(a < b); })
      .Case([&](AtMostOp) { return Size(a <= b); })
      .Default([](Operation *) { return std::nullopt; });
}

static Known convert(const Number &number, Type from, Type to) {
  if (const auto *real = std::get_if<double>(&number)) {
    if (isa<FloatType>(to))
      return *real;
    if (to.isInteger(1))
      return Size(*real != 0);
    return std::abs(*real) < 0x1p31 ? Known(Size(static_cast<int64_t>(*real)))
                                    : std::nullopt;
  }
  const Size &size = std::get<Size>(number);
  if (to.isInteger(1))
    return size.isStatic() ? Size(size != 0) : min(max(size, -size), 1);
  if (isa<IntegerType>(to))
    return size;
  bool exact = size.isStatic() && std::abs(size.bounds().lo) < 0x1p53 &&
               (size.constantTerm() >= 0 || !from.isUnsignedInteger());
  return exact ? Known(size.bounds().lo) : std::nullopt;
}

static Known applyPointwise(Operation *op, ArrayRef<Number> x) {
  if (auto cast = dyn_cast<CastOp>(op))
    return convert(x[0], elementTypeOf(cast.getInput().getType()),
                   elementTypeOf(cast.getType()));
  if (isa<SelectOp>(op)) {
    const Size &condition = std::get<Size>(x[0]);
    if (condition.isStatic())
      return condition == 1 ? x[1] : x[2];
    if (!std::holds_alternative<Size>(x[1]))
      return std::nullopt;
    return condition * std::get<Size>(x[1]) +
           (1 - condition) * std::get<Size>(x[2]);
  }
  if (std::holds_alternative<Size>(x[0]))
    return applyToSizes(op, std::get<Size>(x[0]), std::get<Size>(x.back()));
  return applyToReals(op, std::get<double>(x[0]), std::get<double>(x.back()));
}

std::optional<Number> evaluatePointwise(Operation *op,
                                        ArrayRef<Number> operands) {
  return narrow(applyPointwise(op, operands),
                elementTypeOf(op->getResult(0).getType()));
}

static Known storedElement(ElementsAttr constant, int64_t position) {
  Type type = constant.getElementType();
  auto dense = dyn_cast<DenseElementsAttr>(constant);
  if (dense && type.isInteger(1))
    return Size(dense.getValues<bool>()[position]);
  bool isSplat = dense && dense.isSplat();
  OwnedBytes bytes = isSplat ? OwnedBytes{dense.getRawData(), nullptr}
                             : constantBytes(constant);
  position = isSplat ? 0 : position;
  if (bytes.data.empty())
    return std::nullopt;
  uint64_t raw = 0;
  std::memcpy(&raw, &bytes.data[position * byteWidth(type)], byteWidth(type));
  APInt bits = toBits(static_cast<int64_t>(raw), type);
  if (auto real = dyn_cast<FloatType>(type))
    return APFloat(real.getFloatSemantics(), bits).convertToDouble();
  return toInteger(bits, type);
}

static int64_t flatten(ArrayRef<int64_t> indices, ArrayRef<int64_t> shape) {
  return linearize(indices, computeSuffixProduct(shape));
}

static Indices unflatten(int64_t position, ArrayRef<int64_t> shape) {
  return delinearize(position, computeSuffixProduct(shape));
}

/// The shape of a tensor, if it is static and has elements.
static std::optional<Indices> staticShape(Value tensor) {
  std::optional<Indices> shape = asStatic(shapeOf(tensor));
  return shape && !llvm::is_contained(*shape, 0) ? shape : std::nullopt;
}

static Known elementAt(Value tensor, Indices at, int depth);

/// Runs the body of a map at one position.
static Known runMap(MapOp map, const Indices &at, int depth) {
  DenseMap<Value, Number> values;
  for (auto [index, value] : llvm::zip(map.getIndices(), at))
    values[index] = Size(value);
  auto integer = [&](Value value) {
    return std::get<Size>(values[value]).asStatic();
  };

  auto run = [&](Operation *op) -> Known {
    if (auto sizes = dyn_cast<SizesOp>(op))
      return sizes.getValues().front();
    if (auto check = dyn_cast<CheckedIndexOp>(op)) {
      auto index = integer(check.getIndex());
      auto extent = check.getExtent().asStatic();
      if (!index || !extent || *index < -*extent || *index >= *extent)
        return std::nullopt;
      return Size(*index < 0 ? *index + *extent : *index);
    }
    if (auto read = dyn_cast<ReadOp>(op)) {
      if (read.getGuard() && integer(read.getGuard()) != 1)
        return integer(read.getGuard())
                   ? Known(identityOf(Combiner::Sum, read.getType()))
                   : std::nullopt;
      Indices indices;
      for (Value index : read.getIndices())
        indices.push_back(integer(index).value_or(-1));
      return elementAt(map.getInputFor(read.getTensor()), indices, depth);
    }
    if (!belongsTo<Pointwise>(op))
      return literalValue(op->getResult(0));
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return values[operand]; });
    return evaluatePointwise(op, operands);
  };

  Block &body = map.getBody().front();
  for (Operation &op : body.without_terminator()) {
    Known result = run(&op);
    if (!result)
      return std::nullopt;
    values[op.getResult(0)] = *result;
  }
  return values[body.getTerminator()->getOperand(0)];
}

/// Integer reductions only: float sums depend on their order.
static Known reduceAt(ReduceOp reduce, Indices at, int depth) {
  std::optional<Indices> shape = staticShape(reduce.getInput());
  Type type = reduce.getType().getElementType();
  if (!shape || !type.isSignlessInteger() ||
      computeProduct(*shape) > maxEvaluatedElements)
    return std::nullopt;
  Indices extents = pick(*shape, reduce.getAxes());
  Size total = std::get<Size>(identityOf(reduce.getCombiner(), type));
  for (int64_t step = 0;
       step < product(Shape(ArrayRef(extents))).constantTerm(); ++step) {
    for (auto [axis, i] : llvm::zip(reduce.getAxes(), unflatten(step, extents)))
      at[axis] = i;
    Known element = elementAt(reduce.getInput(), at, depth);
    if (!element)
      return std::nullopt;
    const Size &x = std::get<Size>(*element);
    Size combined[] = {total + x, total * x, min(total, x), max(total, x)};
    total = combined[llvm::to_underlying(reduce.getCombiner())];
    if (total.length() > maxFormulaLength)
      return std::nullopt;
  }
  return narrow(total, type);
}

/// Where in its input a view finds the element at `at`.
static std::optional<Indices> throughView(Operation *view, Indices at,
                                          ArrayRef<int64_t> shape) {
  std::optional<Indices> from = staticShape(view->getOperand(0));
  if (!from)
    return std::nullopt;
  if (isa<ReshapeOp>(view))
    return unflatten(flatten(at, shape), *from);
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return pick(at, invertPermutationVector(transpose.getPermutation()));
  auto slice = dyn_cast<SliceOp>(view);
  Shape indices;
  for (auto [axis, i] : llvm::enumerate(at))
    indices.push_back(slice
                          ? slice.getStarts()[axis] + slice.getSteps()[axis] * i
                          : Size((*from)[axis] == 1 ? 0 : i));
  std::optional<Indices> source = asStatic(indices);
  // A slice may lie outside, behind a check that will fail.
  for (auto [index, extent] : llvm::zip(source.value_or(Indices()), *from))
    if (index < 0 || index >= extent)
      return std::nullopt;
  return source;
}

/// Follows an element back to the op that computes it, by at most so many
/// steps.
static void seekOrigin(Value &tensor, Indices &at, int64_t steps) {
  while (steps-- > 0) {
    std::optional<Indices> shape = staticShape(tensor);
    if (!shape)
      return;
    Operation *op = tensor.getDefiningOp();
    if (auto concat = dyn_cast_or_null<ConcatOp>(op)) {
      // Parts of free lengths may add up to a static one.
      if (!llvm::all_of(concat.getInputs(), [&](Value part) {
            return shapeOf(part)[concat.getAxis()].isStatic();
          }))
        return;
      int64_t &index = at[concat.getAxis()];
      for (Value input : concat.getInputs()) {
        tensor = input;
        int64_t extent = shapeOf(input)[concat.getAxis()].constantTerm();
        if (index < extent)
          break;
        index -= extent;
      }
    } else if (std::optional<Indices> source = belongsTo<View>(op)
                                                   ? throughView(op, at, *shape)
                                                   : std::nullopt) {
      tensor = op->getOperand(0);
      at = *source;
    } else {
      return;
    }
  }
}

/// Looks back through at most `depth` ops that compute. Small results were made
/// constants when they were built, so only those that are known in part need
/// more than one.
static Known elementAt(Value tensor, Indices at, int depth) {
  std::optional<Indices> shape = staticShape(tensor);
  if (!shape || depth-- == 0)
    return std::nullopt;
  for (auto [index, extent] : llvm::zip(at, *shape))
    if (index < 0 || index >= extent)
      return std::nullopt;

  seekOrigin(tensor, at, /*steps=*/4 * maxEvaluatedElements);
  shape = staticShape(tensor);
  Operation *op = tensor.getDefiningOp();
  if (!op || !shape)
    return std::nullopt;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return storedElement(constant.getValue(), flatten(at, *shape));
  if (auto sizes = dyn_cast<SizesOp>(op))
    return sizes.getValues()[flatten(at, *shape)];
  if (auto map = dyn_cast<MapOp>(op))
    return runMap(map, at, depth);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduceAt(reduce, at, depth);
  if (!belongsTo<Pointwise>(op))
    return literalValue(tensor);

  SmallVector<Number> operands;
  for (Value operand : op->getOperands()) {
    Known element = elementAt(operand, at, depth);
    if (!element)
      return std::nullopt;
    operands.push_back(*element);
  }
  return evaluatePointwise(op, operands);
}

std::optional<SmallVector<Number>> evaluate(Value tensor, int64_t limit) {
  std::optional<Indices> shape = asStatic(shapeOf(tensor));
  int64_t count = typeOf(tensor).getNumElements().constantTerm();
  if (!shape || count > limit)
    return std::nullopt;
  SmallVector<Number> elements;
  for (int64_t position = 0; position < count; ++position) {
    Known element = elementAt(tensor, unflatten(position, *shape), /*depth=*/3);
    if (!element)
      return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Number> evaluateAt(Value tensor, int64_t position) {
  Indices shape = staticShape(tensor).value_or(Indices());
  return elementAt(tensor, unflatten(position, shape), /*depth=*/8);
}

std::pair<Value, Indices> originOf(Value tensor, int64_t position) {
  Indices at = unflatten(position, staticShape(tensor).value_or(Indices()));
  seekOrigin(tensor, at, /*steps=*/INT64_MAX);
  return {tensor, at};
}

std::optional<Number> evaluateFilled(Operation *op) {
  SmallVector<Number> operands;
  for (Value operand : op->getOperands())
    if (Known number = literalValue(operand))
      operands.push_back(*number);
  if (operands.empty() || operands.size() != op->getNumOperands())
    return std::nullopt;
  if (belongsTo<Pointwise>(op))
    return evaluatePointwise(op, operands);
  return belongsTo<View>(op) ? Known(operands.front()) : std::nullopt;
}

std::optional<Number> literalValue(Value value) {
  auto literal = value.getDefiningOp<LiteralOp>();
  if (!literal)
    return std::nullopt;
  if (auto real = dyn_cast<FloatAttr>(literal.getValue()))
    return real.getValueAsDouble();
  auto integer = cast<IntegerAttr>(literal.getValue());
  return toInteger(integer.getValue(), integer.getType());
}

Number identityOf(Combiner combiner, Type type) {
  if (isa<FloatType>(type)) {
    constexpr double reals[] = {0, 1, HUGE_VAL, -HUGE_VAL};
    return reals[llvm::to_underlying(combiner)];
  }
  unsigned bits = type.getIntOrFloatBitWidth();
  bool isSigned = type.isSignlessInteger() && bits > 1;
  int64_t integers[] = {0, 1,
                        isSigned ? llvm::maxIntN(bits)
                                 : static_cast<int64_t>(llvm::maxUIntN(bits)),
                        isSigned ? llvm::minIntN(bits) : 0};
  return Size(integers[llvm::to_underlying(combiner)]);
}

TypedAttr toAttribute(const Number &number, Type type) {
  const auto *size = std::get_if<Size>(&number);
  if (isa<FloatType>(type))
    return FloatAttr::get(type,
                          size ? size->bounds().lo : std::get<double>(number));
  int64_t value = size ? size->constantTerm()
                       : static_cast<int64_t>(std::get<double>(number));
  return IntegerAttr::get(type, toBits(value, type));
}

} // namespace onnxc::graph
