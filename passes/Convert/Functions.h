// Calls, and the functions of a model that they name.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "passes/Lower/Walk.h"

namespace onnxc::convert {

/// Throws if functions call each other in a cycle, or if inlining them all
/// would give an absurd number of nodes.
void checkCalls(ModuleOp module, const SymbolTable &functions);

/// Puts a copy of the function's body in the call's place. An attribute that
/// the call leaves out takes its value from `defaultOf`, or is left out in
/// turn.
void inlineCall(onnx::NodeOp call, func::FuncOp function,
                function_ref<Attribute(StringRef)> defaultOf,
                lower::Walk &walk);

} // namespace onnxc::convert
