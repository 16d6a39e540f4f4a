// The passes from the onnx dialect to a finished plan. Passes.td documents
// them.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace onnxc {

struct Environment;
class Devices;
class Target;
class Trace;

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

// The environment and the devices must outlive these passes.
std::unique_ptr<Pass> createInlineAndConvert(const Environment &environment);
std::unique_ptr<Pass> createSimplify(const Environment &environment);
std::unique_ptr<Pass> createFoldConstants(const Environment &environment);
std::unique_ptr<Pass> createFuse(const Environment &environment);
std::unique_ptr<Pass> createExpandFused(const Environment &environment);
std::unique_ptr<Pass> createLowerForProvider(const Environment &environment);
std::unique_ptr<Pass> createPlaceOnDevices(const Devices &devices,
                                           PlaceOnDevicesOptions options = {});
std::unique_ptr<Pass> createDivideSums(const Devices &devices);
std::unique_ptr<Pass>
createChooseStrategies(const Devices &devices, const Environment &environment,
                       ChooseStrategiesOptions options = {});
std::unique_ptr<Pass> createGroupKernels(const Devices &devices,
                                         GroupKernelsOptions options = {},
                                         Trace *trace = nullptr);
std::unique_ptr<Pass> createAssignLayouts(const Target &target);
std::unique_ptr<Pass> createNarrowResults(const Devices &devices);
std::unique_ptr<Pass> createBufferize(const Devices &devices,
                                      BufferizeOptions options = {});
std::unique_ptr<Pass> createOverlapBuffers(const Target &target);

/// The rules that can be disabled. The last four are the fusion in
/// `group-kernels`, `run-in-strips`, `overlap-buffers` and `divide-sums`.
SmallVector<StringRef> optionalRuleNames(const Environment &environment);
constexpr StringLiteral epilogueRule = "epilogue", stripsRule = "cache-strips",
                        overlapRule = "overlap", divisionRule = "divide-sums";

} // namespace onnxc
