// Finds scaled dot-product attention, as exporters spell it.

#include "passes/Decompose.h"
#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// The p of `select(isnan(p), 0, p)`, or null.
static Value underNaNGuard(Value value) {
  auto guard = value.getDefiningOp<SelectOp>();
  auto negation = guard ? guard.getCondition().getDefiningOp<XorOp>() : nullptr;
  auto test = negation ? negation.getLhs().getDefiningOp<EqualOp>() : nullptr;
  bool matches = test && literalValue(negation.getRhs()) == Number(Size(1)) &&
                 realLiteral(guard.getLhs()) == 0 &&
                 test.getLhs() == guard.getRhs() &&
                 test.getRhs() == guard.getRhs() && negation->hasOneUse() &&
                 test->hasOneUse();
  return matches ? guard.getRhs() : Value();
}

/// Matches `(keep ? product * scale : fill) + bias`, perhaps with a soft cap,
/// of which only the product must be there. `chain` gets the values on the way.
static MatMulOp matchScores(Rewriter &r, Value scores, Attention &a,
                            SmallVectorImpl<Value> &chain) {
  constexpr size_t maxChain = 16;
  if (chain.size() == maxChain)
    return nullptr;
  chain.push_back(scores);
  if (auto product = scores.getDefiningOp<MatMulOp>())
    return product;
  if (auto scaling = matchScaling(scores)) {
    a.scale *= scaling->second;
    return matchScores(r, scaling->first, a, chain);
  }
  // c * tanh(x * s) is a cap of c on x * (s * c).
  if (auto curve = scores.getDefiningOp<TanhOp>(); curve && a.softcap == 0) {
    a.softcap = a.scale;
    return matchScores(r, curve.getInput(), a, chain);
  }
  if (a.scale != 1 || a.softcap != 0 || a.keep)
    return nullptr;

  if (auto choice = scores.getDefiningOp<SelectOp>()) {
    bool fillsFirst = realLiteral(choice.getLhs()).has_value();
    std::optional<double> fill =
        realLiteral(fillsFirst ? choice.getLhs() : choice.getRhs());
    if (!fill)
      return nullptr;
    Expr condition = r(withoutBroadcast(choice.getCondition()));
    a.keep = (fillsFirst ? logicalNot(condition) : condition)
                 .broadcastTo(shapeOf(scores));
    a.fill = *fill;
    return matchScores(r, fillsFirst ? choice.getRhs() : choice.getLhs(), a,
                       chain);
  }
  auto sum = scores.getDefiningOp<AddOp>();
  for (unsigned side = 0; sum && !a.bias && side < 2; ++side) {
    Attention attempt = a;
    size_t length = chain.size();
    attempt.bias = sum.getOperand(1 - side);
    if (MatMulOp product =
            matchScores(r, sum.getOperand(side), attempt, chain)) {
      a = attempt;
      return product;
    }
    chain.truncate(length);
  }
  return nullptr;
}

/// If `x` repeats each head of another tensor in place, that tensor; else `x`.
static Value withoutRepeatedHeads(Rewriter &r, Value x) {
  auto merge = x.getDefiningOp<ReshapeOp>();
  auto repeat = (merge ? merge.getInput() : x).getDefiningOp<BroadcastOp>();
  if (!repeat)
    return x;
  // [batch..., heads, 1, length, size], or with one head [batch..., 1, length,
  // size]
  ArrayRef<Size> from = shapeOf(repeat.getInput()), to = shapeOf(repeat),
                 shape = shapeOf(x);
  if (from.size() != shape.size() + (merge ? 1 : 0) || from.end()[-3] != 1 ||
      from.drop_back(3) != to.drop_back(3) ||
      from.take_back(2) != shape.take_back(2) ||
      to.take_back(2) != shape.take_back(2) ||
      from.take_front(shape.size() - 3) != shape.drop_back(3) ||
      !asStatic(to.drop_back(2).drop_front(shape.size() - 3)))
    return x;
  Shape fewer(from);
  if (merge)
    fewer.erase(fewer.end() - 3);
  return r(repeat.getInput()).reshape(fewer);
}

/// softmax(mask(q x transpose(k) * scale)) x v  ->  attention(q, k, v)
static bool fuseAttention(Rewriter &r, MatMulOp mix) {
  Attention a;
  Value guarded = underNaNGuard(mix.getLhs());
  a.zeroesNaN = static_cast<bool>(guarded);
  auto softmax = (guarded ? guarded : mix.getLhs()).getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getLog())
    return false;

  SmallVector<Value> chain{mix.getLhs()};
  MatMulOp product = matchScores(r, softmax.getInput(), a, chain);
  if (!product)
    return r.refuse(
        "the scores are not a product that is scaled and then masked");
  int64_t rank = mix.getType().getRank();
  if (softmax.getAxis() != rank - 1)
    return r.refuse("the softmax is not along the keys");
  if (rank < 3 || typeOf(mix.getRhs()).getRank() != rank ||
      typeOf(product.getRhs()).getRank() != rank)
    return r.refuse("the keys or the values have no axis of heads");
  if (shapeOf(product).back() != r(mix.getRhs()).dim(-2))
    return r.refuse("the numbers of keys and of values are not proved equal");
  if (!llvm::all_of(chain, std::mem_fn(&Value::hasOneUse)) ||
      (guarded && !llvm::hasNItems(guarded.getUses(), 3)))
    return r.refuse("the scores or the weights have another user");
  Type type = mix.getType().getElementType();
  if (!Provider::includes(r.provider.attentionTypes, type))
    return r.refuse("the EP does not fuse attention for " +
                    ElementType::find(type)->name);

  a.query = withoutScaling(product.getLhs(), a.scale);
  a.key = withoutScaling(
      r(withoutScaling(product.getRhs(), a.scale)).transposeMatrices(),
      a.scale);
  a.value = mix.getRhs();
  Value key = withoutRepeatedHeads(r, a.key),
        value = withoutRepeatedHeads(r, a.value);
  if (Provider::includes(r.provider.groupedQueryAttentionTypes, type) &&
      r(key).dim(-3) == r(value).dim(-3))
    std::tie(a.key, a.value) = {key, value};
  return r.replace(mix, a.build(r));
}

static StringRef needsAttention(const Rewriter &r) {
  return r.provider.attentionTypes.empty() ? "the EP lacks it" : "";
}

constexpr Rule attention{
    "attention", on<MatMulOp, fuseAttention>, needsAttention,
    [](func::FuncOp model, Role role) {
      return (role == Role::Decoder || role == Role::Encoder) &&
             llvm::none_of(tensorOpsIn(model),
                           llvm::IsaPred<graph::AttentionOp>);
    }};

} // namespace onnxc::optimize
