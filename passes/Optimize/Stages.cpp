// The passes that are lists of rules.

#include "passes/Decompose.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_SIMPLIFY
#define GEN_PASS_DEF_FUSE
#define GEN_PASS_DEF_EXPANDFUSED
#define GEN_PASS_DEF_LOWERFORPROVIDER
#include "passes/Passes.h.inc"

namespace optimize {

template <typename Op>
static bool expand(Rewriter &r, Operation *op) {
  return isa<Op>(op) && r.replace(op, decompose(r, op));
}

static StringRef unlessAttention(const Rewriter &r) {
  return r.provider.attentionTypes.empty() ? "" : "the EP has it";
}

/// A CPU's kernel has its lanes along the channels of a group. Where those are
/// few, ordinary convolutions fill the lanes with the phases too.
static bool expandConvTranspose(Rewriter &r, ConvTransposeOp op) {
  constexpr int64_t enoughChannels = 6;
  auto areOnes = [](ArrayRef<int64_t> steps) {
    return llvm::all_of(steps, [](int64_t step) { return step == 1; });
  };
  bool stays = r.provider.backend == "cpu" && areOnes(op.getDilations()) &&
               !areOnes(op.getStrides()) &&
               provedAtMost(enoughChannels, shapeOf(op.getFilter())[1]);
  return !stays && r.replace(op, decompose(r, op));
}

// An expansion may give fused ops that come later in this list.
static constexpr Rule expansions[] = {
    {"expand-attention", expand<AttentionOp>, unlessAttention},
    {"expand-rotary", expand<RotaryOp>, unless<&Provider::rotaryEmbedding>},
    {"expand-skip-norm", expand<SkipNormalizeOp>,
     unless<&Provider::skipNormalization>},
    {"expand-norm", expand<NormalizeOp>, unless<&Provider::normalization>},
    {"expand-activation", expand<ActivateOp>, unless<&Provider::activations>},
    {"expand-matmul", expand<FusedMatMulOp>, unless<&Provider::fusedMatMul>},
    {"expand-conv-transpose", on<ConvTransposeOp, expandConvTranspose>},
    {"expand-block-matmul", expand<BlockMatMulOp>,
     unless<&Provider::blockQuantizedMatMul>},
};

using Rules = SmallVector<const Rule *>;

/// Quantized weights must be found before they are folded to floats.
static Rules simplifyRules(const Environment &) {
  return {&identities,     &castPairs,        &integerProducts, &requantization,
          &integerPooling, &quantizedWeights, &tiedEmbeddings};
}

/// Each rule comes before those that would take its pattern apart.
static Rules fuseRules(const Environment &environment) {
  Rules rules{&constantSlices, &layerNorm,   &rmsNorm,        &gelu,
              &silu,           &rotary,      &attention,      &foldPadding,
              &foldScale,      &packQkv,     &gatedMlp,       &biasGelu,
              &skipNorm,       &fusedMatMul, &indexArithmetic};
  rules.insert(rules.begin(), environment.extraRules.begin(),
               environment.extraRules.end());
  return rules;
}

static Rules expandRules(const Environment &) {
  return llvm::to_vector(llvm::make_pointer_range(expansions));
}

static Rules lowerRules(const Environment &) {
  return {&unpackQkv, &accuracyLevel, &integerSums, &fixedPoint};
}

/// The float type that most results have.
static StringRef prevailingType(func::FuncOp model) {
  std::map<StringRef, int64_t> counts;
  for (Operation *op : tensorOpsIn(model))
    for (Type type : op->getResultTypes())
      if (isa<FloatType>(elementTypeOf(type)))
        ++counts[ElementType::find(elementTypeOf(type))->name];
  return counts.empty() ? "none"
                        : llvm::max_element(counts, llvm::less_second())->first;
}

namespace {
template <template <typename> class Base, Rules (*rules)(const Environment &)>
struct Stage : Base<Stage<Base, rules>> {
  explicit Stage(const Environment &environment) : environment(environment) {}

  void runOnOperation() override {
    ModuleOp module = this->getOperation();
    for (auto model : module.getOps<func::FuncOp>()) {
      Role role = environment.role.value_or(inferRole(model));
      if (Trace *trace = environment.trace; trace && trace->role.empty()) {
        trace->type = prevailingType(model);
        trace->role = (roleNames[llvm::to_underlying(role)] +
                       (environment.role ? "" : " (inferred)"))
                          .str();
      }
      removeDeadCode(model);
      runRules(model, rules(environment), environment, role);
    }
  }

  const Environment &environment;
};
} // namespace

} // namespace optimize

using optimize::Stage;

std::unique_ptr<Pass> createSimplify(const Environment &environment) {
  return std::make_unique<Stage<impl::SimplifyBase, optimize::simplifyRules>>(
      environment);
}

std::unique_ptr<Pass> createFuse(const Environment &environment) {
  return std::make_unique<Stage<impl::FuseBase, optimize::fuseRules>>(
      environment);
}

std::unique_ptr<Pass> createExpandFused(const Environment &environment) {
  return std::make_unique<Stage<impl::ExpandFusedBase, optimize::expandRules>>(
      environment);
}

std::unique_ptr<Pass> createLowerForProvider(const Environment &environment) {
  return std::make_unique<
      Stage<impl::LowerForProviderBase, optimize::lowerRules>>(environment);
}

SmallVector<StringRef> optionalRuleNames(const Environment &environment) {
  SmallVector<StringRef> names;
  for (const optimize::Rules &stage :
       {optimize::simplifyRules(environment), optimize::fuseRules(environment)})
    for (const optimize::Rule *rule : stage)
      names.push_back(rule->name);
  names.append({optimize::accuracyLevel.name, optimize::integerSums.name,
                optimize::fixedPoint.name, epilogueRule, stripsRule,
                overlapRule, divisionRule});
  return names;
}

} // namespace onnxc
