#include "targets/CPU/Target.h"

#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

CpuTarget::CpuTarget(Machine machine, Filter isWanted,
                     ArrayRef<StrategyFactory> extra)
    : machine(std::move(machine)) {
  for (auto create : {createMatMulTiles, createMatMulVector, createMatMulBytes,
                      createBlockMatMulTiles, createConvTiles, createConvBytes,
                      createConvWinograd, createConvDepthwise, createPoolLines,
                      createAttentionTiles, createAttentionRows,
                      createSoftmaxRows, createNormalizeRows})
    add(create(this->machine), isWanted);
  for (StrategyFactory create : extra)
    add(create(this->machine), isWanted);
}

Retargeted::Retargeted(Operation *op, const CpuTarget &planned,
                       const CpuTarget &target)
    : op(op), saved(op ? op->getAttrDictionary() : nullptr) {
  if (&target == &planned)
    return;
  for (auto [name, strategy] :
       {std::pair(plan::strategyAttr, target.strategyOf(op)),
        {plan::fastPathAttr, target.fastPathOf(op)}})
    if (const auto *own = static_cast<const CpuStrategy *>(strategy))
      op->setAttr(name,
                  plan::StrategyAttr::get(op->getContext(), own->name,
                                          own->translate(op, planned.machine)));
}

Retargeted::~Retargeted() {
  if (op)
    op->setAttrs(saved);
}

} // namespace onnxc::cpu
