#include "dialects/Graph/Builder.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/ScopeExit.h"

namespace onnxc::graph {

//===--- Constants --------------------------------------------------------===//

static bool isSymbolic(const Number &number) {
  const auto *size = std::get_if<Size>(&number);
  return size && !size->isStatic();
}

Expr Builder::constant(ElementsAttr value) {
  Shape shape(value.getShapedType().getShape());
  return make<ConstantOp>(TensorType::get(shape, value.getElementType()),
                          value);
}

Expr Builder::filled(Type type, const Number &number) {
  Type element = elementTypeOf(type);
  if (!isSymbolic(number))
    return {*this,
            LiteralOp::create(*this, type, toAttribute(number, element))};
  auto tensor = dyn_cast<TensorType>(type);
  Type holder = tensor ? Type(TensorType::get({}, getI64Type())) : getI64Type();
  Expr size(*this, SizesOp::create(*this, holder, std::get<Size>(number)));
  return tensor ? size.cast(element).broadcastTo(tensor.getShape())
                : size.cast(element);
}

Expr Builder::tensorOf(TensorType type, ArrayRef<Number> elements) {
  if (llvm::any_of(elements, isSymbolic)) {
    Shape sizes = llvm::map_to_vector(
        elements, [](const Number &number) { return std::get<Size>(number); });
    return {*this, SizesOp::create(*this, type, sizes)};
  }
  SmallVector<Attribute> values;
  for (const Number &number : elements)
    values.push_back(toAttribute(number, type.getElementType()));
  if (llvm::all_equal(values))
    return filled(type, elements.empty() ? Number() : elements.front());
  auto extents = llvm::map_to_vector(
      type.getShape(), [](const Size &size) { return size.constantTerm(); });
  auto stored = RankedTensorType::get(extents, type.getElementType());
  return {*this, ConstantOp::create(*this, type,
                                    DenseElementsAttr::get(stored, values))};
}

Expr Builder::evaluateOrKeep(Operation *op) {
  Value result = op->getResult(0);
  auto type = dyn_cast<TensorType>(result.getType());
  if (!type)
    return {*this, result};

  checkShape(type.getShape());
  std::optional<Number> all =
      type.getNumElements() == 0 ? Number() : evaluateFilled(op);
  // Rules look for a bias or a scale behind a broadcast, so that stays one.
  bool stays = isa<BroadcastOp>(op) && isa<FloatType>(type.getElementType());
  auto elements = all || stays ? std::nullopt : evaluate(result);
  if (!all && !elements)
    return {*this, result};
  Expr known = all ? filled(type, *all) : tensorOf(type, *elements);
  op->erase();
  return known;
}

//===--- Sizes ------------------------------------------------------------===//

void Builder::require(const Size &lhs, Relation relation, const Size &rhs,
                      StringRef message) {
  bool isOrder = relation == Relation::AtMost,
       allowsOne = relation == Relation::Broadcasts;
  if (isOrder ? provedAtMost(lhs, rhs) : lhs == rhs || (allowsOne && lhs == 1))
    return;
  if (isOrder ? provedLess(rhs, lhs)
              : provedDifferent(lhs, rhs) &&
                    (!allowsOne || provedDifferent(lhs, 1)))
    throw Error(Status::Invalid,
                formatv(/*Validate=*/false, message.str().c_str(), lhs, rhs));
  RequireOp::create(*this, relation, lhs, rhs, message);
}

Shape Builder::broadcastShapes(ArrayRef<Size> a, ArrayRef<Size> b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape shape(a);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(b))) {
    if (provedDifferent(size, 1) && provedDifferent(other, 1) &&
        provedDifferent(size, other))
      invalid("shapes {0} and {1} do not broadcast", toString(a), toString(b));
    size = broadcast(size, other);
  }
  return shape;
}

//===--- Views ------------------------------------------------------------===//

static Axes matrixSwap(int64_t rank) {
  Axes permutation = axesBetween(0, rank);
  std::swap(permutation[rank - 1], permutation[rank - 2]);
  return permutation;
}

bool swapsMatrices(TransposeOp op) {
  int64_t rank = op.getType().getRank();
  return rank >= 2 && op.getPermutation() == ArrayRef(matrixSwap(rank));
}

Expr Expr::transposeMatrices() const { return transpose(matrixSwap(rank())); }

Expr Expr::matmul(Expr rhs) const {
  Shape to(shape());
  to.back() = rhs.dim(-1);
  Type sums = rhs.elementType() == elementType() ? elementType()
                                                 : builder->getI32Type();
  return builder->make<MatMulOp>(TensorType::get(to, sums), value, rhs);
}

Expr Expr::activate(Activation function) const {
  return builder->make<ActivateOp>(value.getType(), function, value, Value(),
                                   Value());
}

Expr Expr::normalize(int64_t axis, double epsilon, bool rms) const {
  return builder->make<NormalizeOp>(value.getType(), value, axis, epsilon, rms);
}

Expr Expr::reshape(ArrayRef<Size> to) const {
  checkShape(to);
  builder->require(product(shape()), Relation::Equal, product(to),
                   "cannot reshape {0} elements to a shape that has {1}");
  Value source = value;
  if (auto earlier = value.getDefiningOp<ReshapeOp>())
    source = earlier.getInput();
  if (shapeOf(source) == to)
    return {*builder, source};
  // Exporters transpose a batch of matrices by way of three dimensions.
  if (auto swap = source.getDefiningOp<TransposeOp>();
      swap && swapsMatrices(swap) &&
      swap.getInput().getDefiningOp<ReshapeOp>() &&
      to.take_back(2) == shapeOf(source).take_back(2)) {
    Shape unswapped(to);
    std::swap(unswapped.back(), unswapped[to.size() - 2]);
    return (*builder)(swap.getInput()).reshape(unswapped).transposeMatrices();
  }
  return builder->make<ReshapeOp>(TensorType::get(to, elementType()), source);
}

Expr Expr::transpose(ArrayRef<int64_t> permutation) const {
  if (auto earlier = value.getDefiningOp<TransposeOp>())
    return (*builder)(earlier.getInput())
        .transpose(pick(earlier.getPermutation(), permutation));
  if (isIdentityPermutation(permutation))
    return *this;
  auto type = TensorType::get(pick(shape(), permutation), elementType());
  return builder->make<TransposeOp>(type, value, permutation);
}

Expr Expr::broadcastTo(ArrayRef<Size> to) const {
  if (shape().size() > to.size())
    invalid("cannot broadcast shape {0} to {1}", toString(shape()),
            toString(to));
  Shape from(to.size() - rank(), 1);
  llvm::append_range(from, shape());
  for (auto [size, target] : llvm::zip(from, to))
    builder->require(size, Relation::Broadcasts, target,
                     "cannot broadcast a dimension of {0} to {1}");
  Expr ranked = reshape(from);
  if (from == to)
    return ranked;
  return builder->make<BroadcastOp>(TensorType::get(to, elementType()), ranked);
}

Expr Expr::slice(int64_t axis, const Size &start, const Size &count,
                 const Size &step) const {
  if (start == 0 && step == 1 && count == dim(axis))
    return *this;
  Shape starts(rank(), 0), steps(rank(), 1), to(shape());
  starts[axis] = start;
  steps[axis] = step;
  to[axis] = count;
  return builder->make<SliceOp>(TensorType::get(to, elementType()), value,
                                starts, steps);
}

Expr Expr::take(int64_t axis, const Size &index) const {
  Shape to(shape());
  to.erase(to.begin() + axis);
  return slice(axis, index, 1).reshape(to);
}

Expr Expr::unsqueeze(int64_t axis) const {
  Shape to(shape());
  to.insert(to.begin() + axis, 1);
  return reshape(to);
}

//===--- General primitives -----------------------------------------------===//

Expr Builder::concat(ArrayRef<Expr> inputs, int64_t axis) {
  Shape shape(inputs.front().shape());
  SmallVector<Value> parts;
  Size total;
  for (Expr input : inputs) {
    if (input.shape().size() != shape.size())
      invalid("cannot join shapes {0} and {1}",
              toString(inputs.front().shape()), toString(input.shape()));
    if (axis >= input.rank())
      invalid("axis {0} is out of range for rank {1}", axis, input.rank());
    shape[axis] = input.dim(axis);
    for (auto [size, expected] : llvm::zip(input.shape(), shape))
      require(size, Relation::Equal, expected,
              "cannot join tensors whose sizes off the axis are {0} and {1}");
    total += shape[axis];
    if (shape[axis] != 0)
      parts.push_back(input.reshape(shape));
  }
  shape[axis] = total;
  auto type = TensorType::get(shape, inputs.front().elementType());
  if (parts.size() < 2)
    return parts.empty() ? filled(type, Number()) : Expr(*this, parts.front());
  return make<ConcatOp>(type, parts, axis);
}

Expr Expr::reduce(Combiner combiner, ArrayRef<int64_t> axes) const {
  Shape to(shape());
  for (int64_t axis : axes)
    to[axis] = 1;
  if (to == shape())
    return *this;
  return builder->make<ReduceOp>(TensorType::get(to, elementType()), value,
                                 combiner, axes);
}

Expr Expr::scan(Combiner combiner) const {
  return builder->make<ScanOp>(value.getType(), value, combiner);
}

Expr Expr::scatter(Expr rows, Expr updates,
                   std::optional<Combiner> combiner) const {
  return builder->make<ScatterOp>(
      value.getType(), value, rows, updates.reshape({rows.dim(0), dim(1)}),
      combiner ? builder->getAttr<CombinerAttr>(*combiner) : nullptr);
}

Expr Expr::mean(ArrayRef<int64_t> axes) const {
  return reduce(Combiner::Sum, axes) / product(pick(shape(), axes));
}

Type Builder::buildBody(Region &region, size_t rank, Body body) {
  InsertionGuard guard(*this);
  Block *block = createBlock(&region);
  SmallVector<Expr> indices;
  for (size_t axis = 0; axis < rank; ++axis)
    indices.emplace_back(*this, block->addArgument(getI64Type(), getLoc()));
  Expr result = body(indices);
  YieldOp::create(*this, result);
  return result.elementType();
}

Expr Builder::map(ArrayRef<Size> shape, Body body) {
  Region region;
  openMap = &region;
  captured.clear();
  auto close = llvm::make_scope_exit([&] { openMap = nullptr; });
  checkShape(shape);
  Type element = buildBody(region, shape.size(), body);
  // A kernel reads element zero in place of one that is out of range.
  for (auto check : region.getOps<CheckedIndexOp>())
    if (!provedAtMost(1, check.getExtent()))
      require(min(product(shape), 1), Relation::AtMost, check.getExtent(),
              "an index is out of range for a dimension of {1}");
  auto op = MapOp::create(*this, TensorType::get(shape, element), captured);
  op.getBody().takeBody(region);
  return evaluateOrKeep(op);
}

Expr Builder::fold(Combiner combiner, ArrayRef<Size> extents, Body body) {
  Region region;
  Type element = buildBody(region, extents.size(), body);
  auto op = FoldOp::create(*this, element, combiner, extents);
  op.getBody().takeBody(region);
  return {*this, op};
}

Expr Builder::iterate(const Size &count, Expr initial,
                      function_ref<Expr(Expr, Expr)> body) {
  auto op = IterateOp::create(*this, initial, count);
  buildBody(op.getBody(), 1, [&](ArrayRef<Expr> step) {
    Value carried = op.getBody().addArgument(op.getType(), getLoc());
    return body(step[0], {*this, carried});
  });
  return {*this, op};
}

Expr Builder::fixpoint(Expr initial, function_ref<Expr(Expr)> step) {
  auto op = FixpointOp::create(*this, initial);
  buildBody(op.getBody(), 1, [&](ArrayRef<Expr> at) { return step(at[0]); });
  return {*this, op};
}

Expr Builder::iota(const Size &count) {
  return map(count, [](ArrayRef<Expr> i) { return i[0]; });
}

Value Builder::capture(Value tensor) {
  Block &body = openMap->front();
  if (!llvm::is_contained(captured, tensor)) {
    captured.push_back(tensor);
    body.addArgument(tensor.getType(), getLoc());
  }
  return body.getArguments().take_back(
      captured.size())[llvm::find(captured, tensor) - captured.begin()];
}

Expr Expr::read(ArrayRef<Expr> indices, Expr guard) const {
  SmallVector<Value> at(indices.begin(), indices.end());
  return builder->make<ReadOp>(builder->capture(value), at, guard);
}

Expr Builder::pad(Expr x, ArrayRef<Size> before, ArrayRef<Size> shape,
                  Expr value) {
  return map(shape, [&](ArrayRef<Expr> at) {
    SmallVector<Expr> from(at);
    Expr inside = filled(getI1Type(), Size(1));
    for (auto [i, amount, size, padded] :
         llvm::zip(from, before, x.shape(), shape)) {
      if (amount == 0 && size == padded)
        continue;
      i = i - amount;
      inside = inside & (i >= 0) & (i < size);
    }
    Expr element = x.read(from, inside);
    return value ? select(inside, element, value.read({})) : element;
  });
}

//===--- Pointwise ops ----------------------------------------------------===//

Expr Expr::cast(Type to) const {
  if (to == elementType())
    return *this;
  return builder->make<CastOp>(withElementType(value.getType(), to), value);
}

Expr Expr::bitcast(Type to) const {
  if (to == elementType())
    return *this;
  return builder->make<BitcastOp>(withElementType(value.getType(), to), value);
}

SmallVector<Expr, 3> Expr::align(ArrayRef<Operand> operands) {
  Expr last;
  Shape shape;
  for (const Operand &operand : operands) {
    if (!operand.expr)
      continue;
    last = operand.expr;
    if (isa<TensorType>(last.value.getType()))
      shape = last.builder->broadcastShapes(shape, last.shape());
  }
  bool isScalar = !isa<TensorType>(last.value.getType());
  Type type = isScalar ? last.elementType()
                       : TensorType::get(shape, last.elementType());
  return llvm::map_to_vector<3>(operands, [&](const Operand &operand) {
    if (!operand.expr)
      return last.builder->filled(type, operand.number);
    return isScalar ? operand.expr : operand.expr.broadcastTo(shape);
  });
}

using In = const Operand &;

Expr operator+(In a, In b) { return Expr::apply<AddOp>(a, b); }
Expr operator-(In a, In b) { return Expr::apply<SubOp>(a, b); }
Expr operator*(In a, In b) { return Expr::apply<MulOp>(a, b); }
Expr operator/(In a, In b) { return Expr::apply<DivOp>(a, b); }
Expr operator%(In a, In b) { return Expr::apply<RemOp>(a, b); }
Expr operator&(In a, In b) { return Expr::apply<AndOp>(a, b); }
Expr operator|(In a, In b) { return Expr::apply<OrOp>(a, b); }
Expr operator^(In a, In b) { return Expr::apply<XorOp>(a, b); }
Expr operator<<(In a, In b) { return Expr::apply<ShiftLeftOp>(a, b); }
Expr operator>>(In a, In b) { return Expr::apply<ShiftRightOp>(a, b); }
Expr operator<(In a, In b) { return Expr::apply<LessOp>(a, b); }
Expr operator<=(In a, In b) { return Expr::apply<AtMostOp>(a, b); }
Expr operator>(In a, In b) { return Expr::apply<LessOp>(b, a); }
Expr operator>=(In a, In b) { return Expr::apply<AtMostOp>(b, a); }
Expr operator-(In x) { return Expr::apply<NegOp>(x); }
Expr logicalNot(In x) { return Expr::apply<XorOp>(x, 1); }
Expr equal(In a, In b) { return Expr::apply<EqualOp>(a, b); }
Expr min(In a, In b) { return Expr::apply<MinOp>(a, b); }
Expr max(In a, In b) { return Expr::apply<MaxOp>(a, b); }
Expr abs(In x) { return Expr::apply<AbsOp>(x); }
Expr floor(In x) { return Expr::apply<FloorOp>(x); }
Expr ceil(In x) { return Expr::apply<CeilOp>(x); }
Expr round(In x) { return Expr::apply<RoundOp>(x); }
Expr isNaN(In x) { return logicalNot(equal(x, x)); }
Expr pow(In x, In y) { return Expr::apply<PowOp>(x, y); }
Expr sin(In x) { return Expr::apply<SinOp>(x); }
Expr cos(In x) { return Expr::apply<CosOp>(x); }
Expr atan(In x) { return Expr::apply<AtanOp>(x); }
Expr sqrt(In x) { return Expr::apply<SqrtOp>(x); }
Expr exp(In x) { return Expr::apply<ExpOp>(x); }
Expr log(In x) { return Expr::apply<LogOp>(x); }
Expr tanh(In x) { return Expr::apply<TanhOp>(x); }
Expr erf(In x) { return Expr::apply<ErfOp>(x); }
Expr sigmoid(In x) { return Expr::apply<SigmoidOp>(x); }
Expr select(In condition, In a, In b) {
  return Expr::apply<SelectOp>(condition, a, b);
}

} // namespace onnxc::graph
