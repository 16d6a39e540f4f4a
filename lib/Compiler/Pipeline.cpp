#include "lib/Compiler/Pipeline.h"

#include "dialects/Onnx/Ops.h"
#include "lib/Compiler/Warnings.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Passes.h"
#include "targets/Common/Lowering.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

Targets::Targets(ArrayRef<cpu::Machine> machines, std::optional<cuda::Gpu> gpu,
                 function_ref<bool(StringRef)> isWanted, const Plugin &plugins)
    : cpu(machines.front(), isWanted, plugins.cpuStrategies) {
  add(cpu);
  for (const cpu::Machine &older : machines.drop_front())
    olderCpus.emplace_back(older, isWanted, plugins.cpuStrategies);
  if (gpu)
    add(cuda.emplace(*gpu, isWanted, plugins.cudaStrategies));
}

Size Targets::workspaceOf(Operation *op, bool streams) const {
  Size bytes = Target::workspaceOf(op, streams);
  for (const cpu::CpuTarget &older : olderCpus)
    bytes = max(bytes, older.workspaceOf(op, streams));
  return bytes;
}

VariantsByCpu Targets::variantsByCpu(Operation *op, const Strategy &strategy,
                                     const Variant &planned) const {
  VariantsByCpu variants{planned};
  for (const cpu::CpuTarget &older : olderCpus)
    if (const cpu::CpuStrategy *same = older.named(strategy.name))
      if (Variant own = same->translate(op, planned, cpu.machine);
          own != planned)
        variants.older[older.machine.cpu] = own;
  return variants;
}

Passes graphPasses(const Devices &devices, const Environment &environment,
                   bool optimize) {
  Passes passes;
  auto foldAndCleanUp = [&] {
    if (environment.foldsConstants)
      passes.push_back(createFoldConstants(environment));
    passes.push_back(createCleanUp());
  };
  passes.push_back(createInlineAndConvert(environment));
  passes.push_back(createLowerOnnx());
  if (optimize) {
    passes.push_back(createChoosePrecision(
        {environment.precision, devices.preferred().halfTypes()}));
    passes.push_back(createSimplify(environment));
  }
  foldAndCleanUp();
  if (optimize)
    passes.push_back(createFuse(environment));
  passes.push_back(createExpandFused(environment));
  if (optimize) {
    passes.push_back(createLowerForProvider(environment));
    passes.push_back(createNarrowWeights(
        {llvm::to_vector_of<std::string>(environment.keptInF32)}));
    foldAndCleanUp();
    if (environment.keepsState && environment.precision.empty() &&
        environment.foldsConstants) {
      passes.push_back(
          createHalveExactWeights({devices.preferred().widensF16()}));
      foldAndCleanUp();
    }
    passes.push_back(createHoistPointwise());
  }
  if (environment.keepsLastToken)
    passes.push_back(createKeepLastToken());
  if (environment.keepsState) {
    passes.push_back(createKeepState({environment.stateType}));
    passes.push_back(createSlideWindows());
    if (environment.stateType == "int8")
      passes.push_back(createQuantizeCaches());
  }
  return passes;
}

Passes planningPasses(const Devices &devices, const Environment &environment,
                      const MemoryTradeoffs &tradeoffs) {
  const Device &device = devices.preferred();
  Passes passes;
  // Sequences in lockstep, and a GPU's graph, have no loops.
  if (tradeoffs.roomForPieces)
    passes.push_back(createSplitIntoPieces(
        {*tradeoffs.roomForPieces,
         /*allowsLoops=*/!environment.keepsState &&
             devices.accelerators().empty(),
         device.multiplyAddsPerCycle(), tradeoffs.streamsWeights}));
  else if (device.cacheBytes() > 0 && environment.savesMemory &&
           !environment.disabled.contains(stripsRule))
    passes.push_back(createRunInStrips({device.cacheBytes()}));
  if (tradeoffs.streamsWeights)
    passes.push_back(createGatherRows());
  if (!devices.accelerators().empty())
    passes.push_back(createPlaceOnDevices(
        devices, {tradeoffs.acceleratorAllowance, environment.allowsFallback}));
  if (device.enoughBlocks() > 0 && !environment.disabled.contains(divisionRule))
    passes.push_back(createDivideSums(devices));
  passes.push_back(createChooseStrategies(devices, environment,
                                          {tradeoffs.minimizesMemory}));
  passes.push_back(createGroupKernels(
      devices, {.fuse = !environment.disabled.contains(epilogueRule)},
      environment.trace));
  if (environment.savesMemory)
    passes.push_back(createOrderKernels());
  passes.push_back(createAssignLayouts(devices));
  if (!device.halfTypes().empty())
    passes.push_back(createNarrowResults(devices));
  passes.push_back(createBufferize(devices, {tradeoffs.streamsWeights}));
  if (environment.savesMemory)
    passes.push_back(createWriteInPlace());
  if (environment.keepsState && devices.accelerators().empty())
    passes.push_back(createSeparateSequences());
  if (device.overlapsBuffers() && !environment.disabled.contains(overlapRule))
    passes.push_back(createOverlapBuffers(devices));
  passes.push_back(createPlanMemory());
  return passes;
}

Passes emissionPasses(const Targets &targets) {
  Passes passes;
  for (const Device *device : targets.accelerators())
    if (std::unique_ptr<Pass> emit = device->createEmitPass())
      passes.push_back(std::move(emit));
  SmallVector<const cpu::CpuTarget *> cpus{&targets.cpu};
  llvm::append_range(cpus, llvm::make_pointer_range(targets.olderCpus));
  passes.push_back(cpu::createEmitKernels(cpus));
  passes.push_back(createLowerToLLVM());
  return passes;
}

DialectRegistry dialectRegistry() {
  DialectRegistry registry;
  registry.insert<onnx::OnnxDialect, graph::GraphDialect, plan::PlanDialect,
                  func::FuncDialect, arith::ArithDialect, math::MathDialect,
                  scf::SCFDialect, vector::VectorDialect, LLVM::LLVMDialect>();
  cuda::registerDialects(registry);
  return registry;
}

std::string printWithoutWeights(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os,
               OpPrintingFlags().elideLargeResourceString(0).enableDebugInfo());
  return text;
}

/// Verifying takes longer than most passes do. But the graph and the plan are
/// always verified once, so that no model makes a later pass meet invalid IR.
static bool endsStage(StringRef pass) {
  return pass == "lower-onnx" || pass == "plan-memory";
}

void runPasses(ModuleOp module, Passes passes, const Observer &observer) {
  SmallVector<std::string> lines;
  Status status = Status::Unsupported;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &diagnostic) {
        bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
        lines.push_back((isError ? "" : "  note: ") + diagnostic.str());
        if (isError)
          status = std::min(status, statusOf(diagnostic));
      });
  GroupedWarnings warnings(*module.getContext(), observer.onWarning);

  for (std::unique_ptr<Pass> &pass : passes) {
    StringRef name = pass->getArgument();
    observer.onStage(name);
    std::optional<OperationFingerPrint> before;
    if (observer.onChange)
      before.emplace(module);
    if (observer.trace)
      observer.trace->beginStage(name, module);
    PassManager manager(module.getContext());
    manager.enableVerifier(observer.verifiesEachPass || endsStage(name));
    manager.addPass(std::move(pass));
    if (failed(manager.run(module)))
      throw Error(status, llvm::join(lines, "\n"));
    if (observer.trace)
      observer.trace->endStage(module);
    if (before && *before != OperationFingerPrint(module))
      observer.onChange(name, module);
  }
}

} // namespace onnxc
