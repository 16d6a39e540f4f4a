#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

std::vector<std::unique_ptr<CpuStrategy>>
builtInStrategies(const Machine &machine) {
  std::vector<std::unique_ptr<CpuStrategy>> all;
  for (auto create :
       {createMatMulTiles, createMatMulPacking, createMatMulVector,
        createMatMulBytes, createBlockMatMulTiles, createBlockMatMulVector,
        createBlockMatMulPanels, createConvTiles, createConvBytes,
        createConvTransposeTiles, createConvWinograd, createConvWinogradBytes,
        createConvDepthwise, createPoolLines, createAttentionTiles,
        createAttentionRows})
    all.push_back(create(machine));
  for (const RowAlgorithm &algorithm : rowAlgorithms())
    all.push_back(createRows(algorithm, machine));
  return all;
}

} // namespace onnxc::cpu
