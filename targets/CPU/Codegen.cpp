#include "targets/CPU/Codegen.h"

#include "lib/Support/Error.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "targets/CPU/Gathers.h"
#include "targets/CPU/Masks.h"
#include "targets/CPU/NarrowIndices.h"
#include "targets/CPU/Polls.h"
#include "targets/CPU/StrengthReduction.h"
#include "targets/CPU/WebAssembly.h"
#include "targets/Common/Lowering.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cpu {

void registerTranslations(MLIRContext &context) {
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
}

std::unique_ptr<llvm::Module> translate(ModuleOp module, const Machine &machine,
                                        uint64_t statusOffset,
                                        llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> result =
      translateModuleToLLVMIR(module, context, "kernels");
  if (!result)
    invalid("internal error: the kernels cannot be translated to LLVM");
  retarget(*result, machine);
  expandPolls(*result, statusOffset);
  return result;
}

void retarget(llvm::Module &module, const Machine &machine) {
  llvm::Triple triple(machine.triple);
  // Those of 32-bit Arm would need the unwinder's library.
  bool hasUnwindTables = triple.isArch64Bit();
  module.setTargetTriple(triple);
  module.setDataLayout(machine.createCodeGenerator()->createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.setUWTableKind(hasUnwindTables ? llvm::UWTableKind::Default
                                            : llvm::UWTableKind::None);
    // These systems walk a stack by its frame records.
    if (triple.isOSDarwin() || (triple.isOSWindows() && triple.isAArch64()))
      function.addFnAttr("frame-pointer", "non-leaf");
    // A kernel may be for a later CPU than the rest.
    if (machine.isBare() || !function.hasFnAttribute("target-cpu"))
      function.addFnAttr("target-cpu", machine.baseCpu());
    if (machine.isBare() || !function.hasFnAttribute("target-features"))
      function.addFnAttr("target-features", machine.features);
    function.addFnAttr("prefer-vector-width", "512");
    function.removeFnAttr("use-soft-float");
  }
}

/// The generators have vectorized and unrolled, and the runtime comes
/// optimized. What is left is to tidy index arithmetic and move it out of
/// loops.
void optimize(llvm::Module &module, const Machine &machine) {
  constexpr StringLiteral pipeline =
      "globaldce,function(early-cse,instcombine<no-verify-fixpoint>,"
      "simplifycfg,loop-mssa(loop-rotate,licm),early-cse<memssa>,simplifycfg),"
      "globaldce";
  if (machine.optimizesCode)
    runLLVMPasses(module, *machine.createCodeGenerator(), pipeline);
}

/// On a microcontroller each instruction takes its cycle, and kernels are small
/// enough for LLVM's slower passes.
static void optimizeForFirmware(llvm::Module &module, const Machine &machine,
                                llvm::TargetMachine &generator) {
  llvm::ModulePassManager passes;
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(NarrowIndices()));
  runLLVMPasses(module, generator, passes);
  if (!machine.has("mve"))
    runLLVMPasses(module, generator, "function(scalarizer<load-store>)");
  runLLVMPasses(module, generator,
                "function(instcombine<no-verify-fixpoint>,early-cse,adce,"
                "loop-mssa(licm),simplifycfg)");
}

std::string generateCode(llvm::Module &module, const Machine &machine,
                         CodeForm form) {
  auto generator = machine.createCodeGenerator();
  selectMaskedMoves(module, *generator);
  scalarizeGathers(module, *generator);
  llvm::ModulePassManager passes;
  SmallVector<StringRef> skipped;
  if (machine.isBare()) {
    optimizeForFirmware(module, machine, *generator);
  } else {
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(
        llvm::createFunctionToLoopPassAdaptor(StrengthReduction())));
    skipped = {"canon-freeze", "loop-reduce"};
  }
  if (machine.architecture == Architecture::Wasm) {
    passes.addPass(
        llvm::createModuleToFunctionPassAdaptor(SelectRelaxedSimd()));
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(FoldOffsets()));
  }
  if (machine.optimizesCode)
    runLLVMPasses(module, *generator, passes);

  // Every x86 CPU reorders instructions itself, but only within a short window.
  // To spare registers, LLVM would pull apart the chains that the generators
  // have interleaved for that window. And it would turn a chain of integer sums
  // into a tree, for which a tile has no registers left.
  if (machine.architecture == Architecture::X86)
    skipped.append({"machine-combiner", "machine-scheduler", "post-RA-sched"});
  return runCodeGenerator(module, *generator,
                          form == CodeForm::Object
                              ? llvm::CodeGenFileType::ObjectFile
                              : llvm::CodeGenFileType::AssemblyFile,
                          skipped);
}

} // namespace onnxc::cpu
