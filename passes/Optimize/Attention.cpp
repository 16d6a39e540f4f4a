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

/// Whether a view changes only the axes of the batch and the heads.
static bool regroupsHeads(Operation *op) {
  if (!isa_and_nonnull<ReshapeOp, BroadcastOp>(op))
    return false;
  ArrayRef<Size> from = shapeOf(op->getOperand(0)),
                 to = shapeOf(op->getResult(0));
  return from.size() > 2 && to.size() > 2 &&
         from.take_back(2) == to.take_back(2);
}

/// Follows such views up from a value, and adds their results to `chain`.
static Value aboveRegrouping(Value value, SmallVectorImpl<Value> &chain) {
  for (; regroupsHeads(value.getDefiningOp());
       value = value.getDefiningOp()->getOperand(0))
    chain.push_back(value);
  return value;
}

/// Finds the product that scores are made from by scales, a soft cap, masks and
/// biases, in any order. `chain` gets the values from the scores to that.
static bool traceScores(Value scores, SmallVectorImpl<Value> &chain,
                        int biases = 0) {
  constexpr size_t maxChain = 16;
  constexpr int maxBiases = 3;
  Operation *op = scores.getDefiningOp();
  if (!op || chain.size() == maxChain)
    return false;
  SmallVector<Value, 2> sources;
  if (auto scaling = matchScaling(scores))
    sources = {scaling->first};
  else if (isa<TanhOp, BroadcastOp>(op) || regroupsHeads(op))
    sources = {op->getOperand(0)};
  else if (auto choice = dyn_cast<SelectOp>(op);
           choice && realLiteral(choice.getLhs()))
    sources = {choice.getRhs()};
  else if (choice && realLiteral(choice.getRhs()))
    sources = {choice.getLhs()};
  else if (isa<AddOp>(op) && biases++ < maxBiases)
    sources = {op->getOperand(0), op->getOperand(1)};

  chain.push_back(scores);
  if (isa<MatMulOp>(op) || llvm::any_of(sources, [&](Value source) {
        return traceScores(source, chain, biases);
      }))
    return true;
  chain.pop_back();
  return false;
}

/// Whether `graph.attention` can say what the chain does: it has one mask, and
/// one cap, which comes before the mask and the bias.
static bool fitsAttention(ArrayRef<Value> chain) {
  bool isCapped = false, isMasked = false, isBiased = false;
  for (Value value : llvm::reverse(chain)) {
    Operation *op = value.getDefiningOp();
    if (isa<TanhOp>(op) &&
        (std::exchange(isCapped, true) || isMasked || isBiased))
      return false;
    if (isa<SelectOp>(op) && std::exchange(isMasked, true))
      return false;
    isBiased |= isa<AddOp>(op);
  }
  return true;
}

/// Makes `a` compute `result`, given that it computes `source` so far. Masks
/// and biases are combined before they are broadcast.
static void absorbStep(Rewriter &r, Attention &a, Value source, Value result) {
  Operation *op = result.getDefiningOp();
  ArrayRef<Size> shape = shapeOf(result);
  auto small = [&](Value operand) { return r(withoutBroadcast(operand)); };
  if (auto scaling = matchScaling(result)) {
    for (double *number : {&a.scale, &a.softcap, &a.fill})
      *number *= scaling->second;
    if (a.bias)
      a.bias = (small(a.bias) * scaling->second).broadcastTo(shape);
  } else if (isa<TanhOp>(op)) {
    a.softcap = 1;
  } else if (auto choice = dyn_cast<SelectOp>(op)) {
    bool fillsFirst = choice.getRhs() == source;
    Expr keep = small(choice.getCondition());
    keep = fillsFirst ? logicalNot(keep) : keep;
    a.keep = keep.broadcastTo(shape);
    a.fill =
        realLiteral(fillsFirst ? choice.getLhs() : choice.getRhs()).value_or(0);
    if (a.bias)
      a.bias = select(keep, small(a.bias), 0).broadcastTo(shape);
  } else if (isa<AddOp>(op)) {
    Value bias = otherOperand(op, source);
    a.bias = a.bias ? (small(a.bias) + small(bias)).broadcastTo(shape) : bias;
  } else {
    for (Value *operand : {&a.query, &a.key, &a.keep, &a.bias}) {
      if (!*operand)
        continue;
      Shape own(shape);
      if (operand == &a.query)
        own.back() = shapeOf(a.query).back();
      else if (operand == &a.key)
        llvm::copy(shapeOf(a.key).take_back(2), own.end() - 2);
      *operand = isa<ReshapeOp>(op) ? r(*operand).reshape(own)
                                    : r(*operand).broadcastTo(own);
    }
  }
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

/// The right-hand side of a product, with the batch of its left. A product of a
/// single head has lost that axis there. Null for a matrix that a batch shares.
static Value withBatch(Rewriter &r, MatMulOp op) {
  Value rhs = op.getRhs();
  ArrayRef<Size> batch = shapeOf(op).drop_back(2);
  if (typeOf(rhs).getRank() > 2)
    return rhs;
  if (batch.empty() || product(batch) != 1 || isConstant(rhs))
    return nullptr;
  return r(rhs).reshape(joined(batch, shapeOf(rhs)));
}

/// softmax(mask(q x transpose(k) * scale)) x v  ->  attention(q, k, v)
static bool fuseAttention(Rewriter &r, MatMulOp mix) {
  Attention a;
  SmallVector<Value> after, chain;
  Value weights = aboveRegrouping(mix.getLhs(), after),
        guarded = underNaNGuard(weights);
  a.zeroesNaN = static_cast<bool>(guarded);
  auto softmax = (guarded ? guarded : weights).getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getLog())
    return false;

  if (!traceScores(softmax.getInput(), chain) || !fitsAttention(chain))
    return r.refuse("the scores are not a product that is scaled and masked");
  auto product = chain.back().getDefiningOp<MatMulOp>();
  if (softmax.getAxis() != softmax.getType().getRank() - 1)
    return r.refuse("the softmax is not along the keys");
  Value keys = withBatch(r, product);
  a.value = withBatch(r, mix);
  if (!keys || !a.value)
    return r.refuse("the keys or the values have no axis of heads");
  if (shapeOf(product).back() != r(mix.getRhs()).dim(-2))
    return r.refuse("the numbers of keys and of values are not proved equal");
  chain.insert(chain.begin(), after.begin(), after.end());
  if (!weights.hasOneUse() ||
      !llvm::all_of(chain, std::mem_fn(&Value::hasOneUse)) ||
      (guarded && !llvm::hasNItems(guarded.getUses(), 3)))
    return r.refuse("the scores or the weights have another user");
  Type type = mix.getType().getElementType();
  if (!Provider::includes(r.provider.attentionTypes, type))
    return r.refuse("the EP does not fuse attention for " +
                    ElementType::find(type)->name);

  a.query = withoutScaling(product.getLhs(), a.scale);
  a.key = withoutScaling(r(withoutScaling(keys, a.scale)).transposeMatrices(),
                         a.scale);
  for (size_t step = chain.size() - 1; step > 0; --step)
    absorbStep(r, a, chain[step], chain[step - 1]);
  // A broadcast along the keys is idle, as the values must be as many.
  for (Value *mask : {&a.keep, &a.bias})
    if (*mask)
      *mask = r(*mask).slice(typeOf(*mask).getRank() - 1, 0, r(a.key).dim(-2));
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
