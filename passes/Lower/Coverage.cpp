#include "passes/Lower/Coverage.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/Walk.h"

namespace onnxc::lower {

std::pair<const Rule *, const Family *> findRule(onnx::Schema schema) {
  using Entry = std::pair<const Rule *, const Family *>;
  static const auto rules = [] {
    DenseMap<std::pair<StringRef, StringRef>, Entry> all;
    for (const Family *family : {&blockQuantizedOps,
                                 &castOps,
                                 &decoderOps,
                                 &expertOps,
                                 &constantOps,
                                 &containerOps,
                                 &einsumOps,
                                 &encoderOps,
                                 &fusedOps,
                                 &imageOps,
                                 &indexingOps,
                                 &linearModelOps,
                                 &matMulOps,
                                 &normalizationOps,
                                 &pointwiseOps,
                                 &quantizationOps,
                                 &quantizedOps,
                                 &randomOps,
                                 &recurrentOps,
                                 &reductionOps,
                                 &resizeOps,
                                 &scatterOps,
                                 &selectionOps,
                                 &signalOps,
                                 &stringOps,
                                 &transformerOps,
                                 &treeOps,
                                 &viewOps,
                                 &windowOps,
                                 &gateOps,
                                 &linearAttentionOps,
                                 &numericalOps,
                                 &rotaryOps,
                                 &tokenOps,
                                 &variantOps})
      for (const Rule &rule : family->rules)
        all[{family->domain, rule.op}] = {&rule, family};
    return all;
  }();
  return rules.lookup({schema.domain(), schema.name()});
}

/// What the standard's own functions cannot do.
static StringLiteral limitsOfBody(StringRef op) {
  if (op == "Attention")
    return "Q and V must have one type";
  if (op == "CausalConvWithState")
    return "The number of channels must be known";
  return "";
}

std::vector<Coverage> coverage() {
  std::vector<Coverage> ops;
  for (onnx::Schema schema : onnx::Schema::all()) {
    const Rule *rule = findRule(schema).first;
    const Walk::ControlFlow *control = Walk::findControlFlow(schema);
    bool isReplaced = schema.domain().empty() && schema.isDeprecated();
    ops.push_back({schema.domain(), schema.name(),
                   rule || control    ? "lowered"
                   : schema.hasBody() ? "expanded"
                   : isReplaced       ? "converted"
                                      : "refused",
                   rule      ? rule->limits
                   : control ? control->limits
                             : limitsOfBody(schema.name())});
  }
  return ops;
}

} // namespace onnxc::lower
