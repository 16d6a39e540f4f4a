// The kernel generators of the CPU.

#pragma once

#include "targets/CPU/Target.h"
#include "targets/Common/Products.h"
#include "targets/Common/RowAlgorithms.h"

namespace onnxc::cpu {

std::unique_ptr<CpuStrategy> createMatMulTiles(const Machine &machine);
std::unique_ptr<CpuStrategy> createMatMulPacking(const Machine &machine);
std::unique_ptr<CpuStrategy> createMatMulVector(const Machine &machine);
std::unique_ptr<CpuStrategy> createMatMulBytes(const Machine &machine);
std::unique_ptr<CpuStrategy> createBlockMatMulTiles(const Machine &machine);
std::unique_ptr<CpuStrategy> createBlockMatMulVector(const Machine &machine);
std::unique_ptr<CpuStrategy> createBlockMatMulPanels(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvTiles(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvBytes(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvTransposeTiles(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvWinograd(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvWinogradBytes(const Machine &machine);
std::unique_ptr<CpuStrategy> createConvDepthwise(const Machine &machine);
std::unique_ptr<CpuStrategy> createPoolLines(const Machine &machine);
std::unique_ptr<CpuStrategy> createAttentionTiles(const Machine &machine);
std::unique_ptr<CpuStrategy> createAttentionRows(const Machine &machine);
std::unique_ptr<CpuStrategy> createRows(const RowAlgorithm &algorithm,
                                        const Machine &machine);

} // namespace onnxc::cpu
