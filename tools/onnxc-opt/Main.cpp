// Runs single passes on IR in text, as `onnxc compile --dump ir` writes it.

#include "lib/Driver/Pipeline.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/Passes.h"
#include "llvm/Support/CommandLine.h"

using namespace onnxc;

int main(int argc, char **argv) {
  llvm::cl::opt<std::string> cpuName(
      "cpu", llvm::cl::desc("The CPU to plan and emit for"),
      llvm::cl::init("x86-64-v3"));
  // The passes are registered before the flags are read, and get the real one
  // then.
  std::optional<cpu::CpuTarget> target;
  auto retarget = [&](const std::string &name) {
    try {
      target.emplace(cpu::Machine::describe("", name), /*tuned=*/true);
    } catch (const Error &error) {
      llvm::errs() << "error: " << error.what() << '\n';
      std::exit(llvm::to_underlying(error.status));
    }
  };
  retarget(cpuName);
  cpuName.setCallback(retarget);

  registerPass([] { return createConvertVersions(); });
  registerPass([] { return createLowerOnnx(); });
  registerPass([] { return createCleanUp(); });
  registerPass([] { return createFuse(); });
  registerPass([] { return createHoistPointwise(); });
  registerPass([&] { return createChooseStrategies(*target); });
  registerPass([&] { return createGroupKernels(*target); });
  registerPass([&] { return createAssignLayouts(*target); });
  registerPass([&] { return createBufferize(*target); });
  registerPass([] { return createPlanMemory(); });
  registerPass([&] { return cpu::createEmitProgram(*target); });
  registerPass([] { return cpu::createLowerToLLVM(); });

  DialectRegistry registry;
  registerDialects(registry);
  return asMainReturnCode(
      MlirOptMain(argc, argv, "The passes of onnxc\n", registry));
}
