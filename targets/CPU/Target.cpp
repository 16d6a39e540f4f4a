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

} // namespace onnxc::cpu
