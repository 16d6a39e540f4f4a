#include "passes/Optimize/Affine.h"

#include "lib/Support/Weights.h"
#include "llvm/Support/Endian.h"

namespace onnxc::optimize {

/// The longest chain of ops that is followed.
constexpr int maxAffineDepth = 12;

static double asReal(const Number &number) {
  const Size *integer = std::get_if<Size>(&number);
  return !integer              ? std::get<double>(number)
         : integer->isStatic() ? static_cast<double>(integer->constantTerm())
                               : NAN;
}

/// Those of a constant of f32 or i32; none for any other tensor.
static std::vector<double> elementsOf(Value tensor) {
  std::vector<double> values;
  auto constant = rootOf(tensor).getDefiningOp<ConstantOp>();
  Type type = elementTypeOf(tensor.getType());
  if (auto small = evaluate(tensor)) {
    llvm::transform(*small, std::back_inserter(values), asReal);
  } else if (auto reshape = tensor.getDefiningOp<ReshapeOp>()) {
    return elementsOf(reshape.getInput());
  } else if (constant && tensor == constant.getResult() &&
             (type.isF32() || type.isSignlessInteger(32))) {
    OwnedBytes bytes = constantBytes(constant.getValue());
    for (size_t at = 0; at < bytes.data.size(); at += sizeof(int32_t)) {
      uint32_t bits = llvm::support::endian::read32le(&bytes.data[at]);
      values.push_back(type.isF32() ? double{llvm::bit_cast<float>(bits)}
                                    : llvm::bit_cast<int32_t>(bits));
    }
  }
  return values;
}

std::optional<PerChannel> PerChannel::match(Value tensor) {
  if (std::optional<Number> number = literalValue(tensor))
    return std::isnan(asReal(*number))
               ? std::nullopt
               : std::optional<PerChannel>(asReal(*number));
  Value source = withoutBroadcast(tensor);
  ArrayRef<Size> shape = shapeOf(source);
  auto varies = [](const Size &size) { return size != 1; };
  if (llvm::count_if(shape, varies) > 1)
    return std::nullopt;
  PerChannel found;
  found.values = elementsOf(source);
  found.axis = llvm::find_if(shape, varies) - shape.begin();
  if (found.values.empty() || !std::isfinite(found.largestMagnitude()))
    return std::nullopt;
  return found;
}

double PerChannel::largestMagnitude() const {
  double largest = 0;
  for (double value : values)
    largest = std::isnan(value) ? HUGE_VAL : std::max(largest, std::abs(value));
  return largest;
}

std::optional<PerChannel>
PerChannel::combine(const PerChannel &other,
                    function_ref<double(double, double)> function) const {
  if (!isUniform() && !other.isUniform() && axis != other.axis)
    return std::nullopt;
  PerChannel result = isUniform() ? other : *this;
  for (auto [channel, value] : llvm::enumerate(result.values))
    value = function(values[isUniform() ? 0 : channel],
                     other.values[other.isUniform() ? 0 : channel]);
  return result;
}

static unsigned bitsOf(Value tensor) {
  return elementTypeOf(tensor.getType()).getIntOrFloatBitWidth();
}

/// No element of a tensor of integers has a larger magnitude.
static double boundOf(Value tensor, int depth = 0) {
  double ofType =
      std::ldexp(1, static_cast<int>(bitsOf(tensor)) -
                        elementTypeOf(tensor.getType()).isSignlessInteger());
  Operation *op = tensor.getDefiningOp();
  if (std::optional<PerChannel> constant = PerChannel::match(tensor))
    return constant->largestMagnitude();
  if (!op || bitsOf(tensor) != 32 || depth == maxAffineDepth)
    return ofType;
  auto operand = [&](unsigned k) {
    return boundOf(op->getOperand(k), depth + 1);
  };
  auto most = [](const Size &count) {
    return static_cast<double>(count.bounds().hi);
  };
  double bound = ofType;
  if (isa<AddOp, SubOp>(op))
    bound = operand(0) + operand(1);
  else if (isa<MulOp>(op))
    bound = operand(0) * operand(1);
  else if (belongsTo<View>(op) ||
           (isa<CastOp>(op) &&
            elementTypeOf(op->getOperand(0).getType()).isInteger()))
    bound = operand(0);
  else if (multipliesBytes(op))
    bound = most(cast<ProductOpInterface>(op).getReductionSize()) * 255 * 128;
  else if (auto pool = dyn_cast<PoolOp>(op);
           pool && pool.getCombiner() == Combiner::Sum)
    bound = operand(0) * most(product(pool.getWindow()));
  else if (auto sum = dyn_cast<ReduceOp>(op);
           sum && sum.getCombiner() == Combiner::Sum)
    bound = operand(0) *
            most(product(pick(shapeOf(sum.getInput()), sum.getAxes())));
  return std::min(bound, ofType);
}

static std::optional<Affine> scaled(std::optional<Affine> x,
                                    const PerChannel &by) {
  bool keepsOrder = by.isUniform() && by.values[0] > 0;
  if (!x || (x->isClamped() && !keepsOrder))
    return std::nullopt;
  SmallVector<PerChannel *> parts{&x->offset};
  for (Affine::Term &term : x->terms)
    parts.push_back(&term.factor);
  for (PerChannel *part : parts) {
    std::optional<PerChannel> result = part->combine(by, std::multiplies());
    if (!result)
      return std::nullopt;
    *part = std::move(*result);
  }
  if (x->isClamped()) {
    x->least *= by.values[0];
    x->most *= by.values[0];
  }
  return x;
}

static std::optional<Affine> summed(std::optional<Affine> a,
                                    const std::optional<Affine> &b) {
  constexpr size_t maxTerms = 4;
  if (!a || !b || a->isClamped() || b->isClamped() ||
      a->terms.size() + b->terms.size() > maxTerms)
    return std::nullopt;
  std::optional<PerChannel> offset = a->offset.combine(b->offset, std::plus());
  if (!offset)
    return std::nullopt;
  a->terms.append(b->terms);
  a->offset = std::move(*offset);
  return a;
}

static std::optional<Affine> reshaped(std::optional<Affine> x, ReshapeOp op) {
  if (!x || !x->offset.isUniform() ||
      product(shapeOf(op)) != product(shapeOf(op.getInput())))
    return std::nullopt;
  for (Affine::Term &term : x->terms) {
    if (!term.factor.isUniform() ||
        !llvm::equal(term.shape, shapeOf(op.getInput())))
      return std::nullopt;
    term.shape = Shape(shapeOf(op));
  }
  return x;
}

static std::optional<Affine> matchAffine(Value tensor, int depth,
                                         bool isShared) {
  if (std::optional<PerChannel> constant = PerChannel::match(tensor))
    return Affine{.offset = std::move(*constant)};
  Operation *op = tensor.getDefiningOp();
  bool isReal = isa<FloatType>(elementTypeOf(tensor.getType()));
  auto operand = [&](unsigned k) {
    return matchAffine(op->getOperand(k), depth + 1,
                       isShared || !tensor.hasOneUse());
  };
  auto constant = [&](unsigned k) {
    return PerChannel::match(op->getOperand(k));
  };

  if (!isReal) {
    double bound = boundOf(tensor);
    if (bitsOf(tensor) == 32 && bound <= INT32_MAX && depth < maxAffineDepth) {
      if (isa_and_nonnull<AddOp, SubOp>(op) && constant(1))
        return summed(operand(0), scaled(operand(1), isa<AddOp>(op) ? 1 : -1));
      if (isa_and_nonnull<CastOp>(op) && bitsOf(op->getOperand(0)) < 32)
        return operand(0);
    }
    if (bound > INT32_MAX || (isShared && bitsOf(tensor) > 16))
      return std::nullopt;
    return Affine{.terms = {{tensor, Shape(shapeOf(tensor)), bound}}};
  }

  if (!op || bitsOf(tensor) != 32 || depth >= maxAffineDepth)
    return std::nullopt;
  if (isa<CastOp, BroadcastOp>(op))
    return operand(0);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return reshaped(operand(0), reshape);
  if (isa<AddOp, SubOp>(op))
    return summed(operand(0), scaled(operand(1), isa<AddOp>(op) ? 1 : -1));
  if (!isa<MulOp, DivOp, MinOp, MaxOp>(op))
    return std::nullopt;
  unsigned side = isa<DivOp>(op) || constant(1) ? 1 : 0;
  std::optional<PerChannel> by = constant(side);
  std::optional<Affine> x = by ? operand(1 - side) : std::nullopt;
  if (!by || !x)
    return std::nullopt;
  if (isa<DivOp>(op))
    for (double &value : by->values)
      value = 1 / value;
  if (isa<MulOp, DivOp>(op))
    return scaled(std::move(x), *by);
  if (!by->isUniform())
    return std::nullopt;
  for (double *limit : {&x->least, &x->most})
    *limit = isa<MaxOp>(op) ? std::max(*limit, by->values[0])
                            : std::min(*limit, by->values[0]);
  return x;
}

std::optional<Affine> Affine::match(Value tensor) {
  return matchAffine(tensor, 0, /*isShared=*/false);
}

} // namespace onnxc::optimize
