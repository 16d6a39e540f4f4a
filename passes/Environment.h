// What the graph passes need from above. lib/Compiler/Setup.cpp fills it in.

#pragma once

#include "dialects/Onnx/Ops.h"
#include "lib/Support/Weights.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "passes/Provider.h"
#include "passes/Trace.h"
#include "passes/Tuning.h"

#include <set>

namespace onnxc {

namespace optimize {
struct Rule;
} // namespace optimize

struct Environment {
  Provider provider;
  /// Inferred if not given.
  std::optional<Role> role;
  /// The names of rules.
  std::set<std::string, std::less<>> disabled;
  /// Those of plug-ins.
  std::vector<const optimize::Rule *> extraRules;
  Timings timings;
  bool foldsConstants = true;
  bool convertsVersions = true;
  /// Whether kernels are reordered, and overwrite their inputs.
  bool savesMemory = true;
  /// `f32`, `tf32`, `f16`, `bf16`, or empty for the model's own; and the nodes
  /// that it does not apply to.
  std::string precision;
  std::vector<std::string> keptInF32;
  /// Whether quantized layers should need no floats, as on a microcontroller.
  bool prefersFixedPoint = false;
  /// Whether the host may run what an accelerator cannot.
  bool allowsFallback = true;
  /// `f16`, `bf16` or `int8` for a cache that the context keeps; empty for its
  /// own.
  std::string stateType;
  bool keepsState = false, keepsLastToken = false;

  /// The function by which the standard defines a node with inputs of these
  /// types, which are null where an input is absent. Throws if there is none.
  std::function<OwningOpRef<func::FuncOp>(onnx::NodeOp, ArrayRef<TensorType>)>
      schemaBody;

  /// Runs a module of graph ops with static shapes on these arguments. Throws
  /// if the run fails.
  std::function<std::vector<OwnedBytes>(ModuleOp, ArrayRef<ElementsAttr>)>
      evaluate;

  /// Passes only write to these, so tracing cannot change what they do.
  Trace *trace = nullptr;
  std::vector<Decision> *decisions = nullptr;
};

} // namespace onnxc
