// The passes from the onnx dialect to a finished plan. Passes.td documents
// them.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace onnxc {

class Target;

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

/// The target must outlive these passes.
std::unique_ptr<Pass> createChooseStrategies(const Target &target);
std::unique_ptr<Pass> createGroupKernels(const Target &target,
                                         GroupKernelsOptions options = {});
std::unique_ptr<Pass> createAssignLayouts(const Target &target);
std::unique_ptr<Pass> createBufferize(const Target &target);

/// Whether an op of the default domain has a lowering.
bool canLower(StringRef opType);

} // namespace onnxc
