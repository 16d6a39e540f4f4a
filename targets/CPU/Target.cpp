#include "targets/CPU/Target.h"

#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

CpuTarget::CpuTarget(Machine machine, Filter isWanted,
                     ArrayRef<StrategyFactory> extra)
    : machine(std::move(machine)) {
  for (auto create : {createMatMulTiles, createMatMulVector, createMatMulBytes,
                      createBlockMatMulTiles, createConvTiles, createConvBytes,
                      createConvWinograd, createConvDepthwise, createPoolLines,
                      createAttentionTiles, createAttentionRows})
    add(create(this->machine), isWanted);
  for (const RowAlgorithm &algorithm : rowAlgorithms())
    add(createRows(algorithm, this->machine), isWanted);
  for (StrategyFactory create : extra)
    add(create(this->machine), isWanted);
}

} // namespace onnxc::cpu
