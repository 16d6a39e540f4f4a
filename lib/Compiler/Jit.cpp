#include "lib/Compiler/Jit.h"

#include "dialects/Plan/Ops.h"
#include "lib/Artifact/Code.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Session/Session.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace onnxc {

template <typename T>
static T orCannotFold(llvm::Expected<T> value) {
  if (!value)
    unsupported("no code can be run in this process ({0}); --no-fold leaves "
                "them to the run",
                llvm::toString(value.takeError()));
  return std::move(*value);
}

/// Whether optimizing the kernels of a plan saves more time than it takes.
/// Most folding is a few operations on small tensors.
static bool isWorthOptimizing(ModuleOp plan) {
  constexpr double breakEvenCyclesPerKernel = 2e6;
  SymbolTable symbols(plan);
  double cycles = 0;
  plan.walk([&](plan::LaunchOp launch) {
    auto kernel = symbols.lookup<plan::KernelOp>(launch.getKernel());
    auto entry = cast<plan::EntryAttr>(kernel.getEntriesAttr()[0]);
    cycles += entry.getCycles().bounds().hi;
  });
  auto kernels =
      static_cast<double>(llvm::range_size(plan.getOps<plan::KernelOp>()));
  return cycles > kernels * breakEvenCyclesPerKernel;
}

std::vector<OwnedBytes>
evaluateWithJit(ModuleOp module, ArrayRef<ElementsAttr> arguments, Jobs jobs) {
  std::unique_ptr<const Platform> host = Platform::create("");
  Targets targets(cpu::Machine::oldest(host->triple.str()), std::nullopt,
                  [](StringRef) { return false; });
  Environment plain;
  runPasses(module, planningPasses(targets, plain), {});
  Summary summary(module);
  runPasses(module, emissionPasses(targets), {});
  PackedWeights weights(summary);
  cpu::Machine machine = targets.cpu.machine;
  machine.optimizesCode = isWorthOptimizing(module);
  Program program{module, summary, "fold", *host, machine, &weights};
  std::string object;
  llvm::raw_string_ostream os(object);
  LinkedProgram(program, {.kind = OutputKind::Object, .jobs = jobs})
      .writeTo(os);

  auto jit = orCannotFold(llvm::orc::LLJITBuilder().create());
  llvm::cantFail(
      jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
  auto entry =
      orCannotFold(jit->lookup(program.entry())).toPtr<const onnxc_model *()>();

  std::vector<HostValue> inputs;
  for (ElementsAttr argument : arguments)
    inputs.push_back({ElementType::find(argument.getElementType()),
                      llvm::to_vector(argument.getShapedType().getShape()),
                      constantBytes(argument)});
  onnxc_options options = onnxc_default_options();
  options.threads = 1;
  Session session(*entry(), options, std::move(inputs));
  session.run();
  std::vector<OwnedBytes> results;
  for (const HostValue &output : session.outputs())
    results.push_back(output.bytes);
  return results;
}

} // namespace onnxc
