// What lib/Compiler asks about the kernel for weights that are quantized in
// blocks.

#pragma once

#include "dialects/Graph/Ops.h"
#include "targets/CPU/Machine.h"

namespace onnxc::cpu {

/// Whether accuracy level 4 would let it use instructions that multiply bytes.
bool isFasterRounded(graph::BlockMatMulOp op, const Machine &machine);

} // namespace onnxc::cpu
