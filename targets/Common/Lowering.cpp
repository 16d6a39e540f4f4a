#include "targets/Common/Lowering.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc {

void runLLVMPasses(llvm::Module &module, llvm::TargetMachine &targetMachine,
                   StringRef pipeline) {
  llvm::ModulePassManager passes;
  llvm::cantFail(
      llvm::PassBuilder(&targetMachine).parsePassPipeline(passes, pipeline));
  runLLVMPasses(module, targetMachine, passes);
}

void runLLVMPasses(llvm::Module &module, llvm::TargetMachine &targetMachine,
                   llvm::ModulePassManager &passes) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&targetMachine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  passes.run(module, modules);
}

namespace {
/// LLVM's own switches for leaving out a pass are global to the process.
struct SkippingPassManager : llvm::legacy::PassManager {
  explicit SkippingPassManager(ArrayRef<StringRef> skipped)
      : skipped(skipped) {}

  void add(llvm::Pass *pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (!info || !llvm::is_contained(skipped, info->getPassArgument()))
      PassManager::add(owned.release());
  }

  ArrayRef<StringRef> skipped;
};
} // namespace

std::string runCodeGenerator(llvm::Module &module,
                             llvm::TargetMachine &targetMachine,
                             llvm::CodeGenFileType type,
                             ArrayRef<StringRef> skipped) {
  SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  SkippingPassManager passes(skipped);
  targetMachine.addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(code);
}

} // namespace onnxc
