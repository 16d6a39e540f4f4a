// Runs single passes on IR in text, as `onnxc compile --dump ir` writes it.

#include "lib/Artifact/FileClaims.h"
#include "lib/Compiler/Setup.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/Passes.h"
#include "targets/CPU/Microkernels/Microkernel.h"
#include "targets/Common/Lowering.h"
#include "llvm/Support/CommandLine.h"

using namespace onnxc;
namespace cl = llvm::cl;

int main(int argc, char **argv) try {
  TargetOptions options;
  options.cpu = "x86-64-v3";
  cl::opt<std::string, true> cpuName("cpu",
                                     cl::desc("The CPU to plan and emit for"),
                                     cl::location(options.cpu));
  cl::opt<std::string, true> gpuName("gpu",
                                     cl::desc("The GPU to plan and emit for"),
                                     cl::location(options.gpu));
  cl::opt<std::string, true> provider("ep", cl::desc("The execution provider"),
                                      cl::location(options.provider));
  cl::opt<std::string, true> providerFile("ep-file",
                                          cl::desc("A file that defines one"),
                                          cl::location(options.providerFile));
  cl::opt<std::string> role("role", cl::desc("The model's role"));
  cl::opt<bool> traces("trace",
                       cl::desc("Print what the rules did to standard error"));
  cl::opt<bool> listsMicrokernels(
      "list-microkernels", cl::desc("Print the table of microkernels as JSON"));

  // The passes are registered before the flags are read, and made after.
  Environment environment;
  std::optional<Targets> target;
  auto describeTargets = [&] {
    target.emplace(cpu::Machine::describeAll("", options.cpu),
                   cuda::Gpu::describe(options.gpu));
  };
  describeTargets();
  for (auto create :
       {createInlineAndConvert, createSimplify, createFoldConstants, createFuse,
        createExpandFused, createLowerForProvider})
    registerPass([&, create] { return create(environment); });
  registerPass([&] { return createChooseStrategies(*target, environment); });
  registerPass([&] { return createAssignLayouts(*target); });
  registerPass([&] { return createBufferize(*target); });
  registerPass([] { return createHalveExactWeights(); });
  registerPass([] { return createSplitIntoPieces(); });
  registerPass([] { return createRunInStrips(); });
  registerPass([] { return createKeepLastToken(); });
  registerPass([] { return createKeepState(); });
  registerPass([] { return createSlideWindows(); });
  registerPass([] { return createQuantizeCaches(); });
  registerPass([] { return createSeparateSequences(); });
  registerPass([] { return createGatherRows(); });
  registerPass([] { return createOrderKernels(); });
  registerPass([] { return createWriteInPlace(); });
  registerPass([&] { return createOverlapBuffers(*target); });
  registerPass([] { return createLowerOnnx(); });
  registerPass([] { return createCleanUp(); });
  registerPass([] { return createHoistPointwise(); });
  registerPass([&] { return createGroupKernels(*target); });
  registerPass([] { return createPlanMemory(); });
  registerPass([&] { return cpu::createEmitKernels(&target->cpu); });
  registerPass([&] { return target->cuda->createEmitPass(); });
  registerPass([] { return createChoosePrecision(); });
  registerPass([] { return createNarrowWeights(); });
  registerPass([&] { return createPlaceOnDevices(*target); });
  registerPass([&] { return createDivideSums(*target); });
  registerPass([&] { return createNarrowResults(*target); });
  registerPass([] { return createLowerToLLVM(); });

  DialectRegistry registry = dialectRegistry();
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "The passes of onnxc\n", registry);
  if (listsMicrokernels) {
    cpu::listMicrokernels(llvm::outs());
    return 0;
  }
  FileClaims claims;
  claims.read({input, options.providerFile});
  if (output != "-")
    claims.write(output, "-o");
  PassOptions passes;
  passes.role = role;
  environment = environmentFor(passes, options);
  describeTargets();
  Trace trace;
  trace.target = "EP " + environment.provider.name;
  environment.trace = traces ? &trace : nullptr;

  LogicalResult result = MlirOptMain(argc, argv, input, output, registry);
  // The linker resets LLVM's options when it links folded constants.
  if (environment.trace)
    trace.print(llvm::errs());
  return asMainReturnCode(result);
} catch (const std::exception &error) {
  llvm::errs() << "error: " << error.what() << '\n';
  return 1;
}
