#include "test/StandIn/HostCompiler.h"

#include "test/StandIn/CheckAccesses.h"
#include "test/StandIn/Failure.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <bit>
#include <cmath>

using namespace llvm;

namespace onnxc::standin {

template <typename T>
static T orFail(Expected<T> value) {
  if (!value)
    fail(CUDA_ERROR_NOT_SUPPORTED, "no code can be made for the host: {0}",
         llvm::toString(value.takeError()));
  return std::move(*value);
}

// The conversions that x86 leaves to a library, which an old libgcc lacks. Each
// result is returned in the low bits of a vector register.

static float floatToBFloat(float x) {
  auto bits = std::bit_cast<uint32_t>(x);
  bits = std::isnan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return std::bit_cast<float>(bits);
}

template <const fltSemantics &format()>
static float narrowDouble(double x) {
  APFloat value(x);
  bool isInexact = false;
  value.convert(format(), RoundingMode::NearestTiesToEven, &isInexact);
  return std::bit_cast<float>(uint32_t(value.bitcastToAPInt().getZExtValue()));
}

namespace {

struct Host {
  Host();

  /// Never destroyed, because a program may use the GPU while it exits.
  static Host &get() {
    static Host &host = *new Host;
    return host;
  }

  std::unique_ptr<TargetMachine> quick, optimizing;
  std::unique_ptr<orc::LLJIT> jit;
  uint64_t numCompiled = 0;
};

} // namespace

Host::Host() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  // Not the host's own CPU, whose conversion to bfloat might flush denormals.
  orc::JITTargetMachineBuilder target{Triple(sys::getProcessTriple())};
  target.setCPU("x86-64-v3")
      .setRelocationModel(Reloc::PIC_)
      .setCodeModel(CodeModel::Small);
  quick = orFail(
      target.setCodeGenOptLevel(CodeGenOptLevel::None).createTargetMachine());
  optimizing = orFail(
      target.setCodeGenOptLevel(CodeGenOptLevel::Less).createTargetMachine());
  jit = orFail(orc::LLJITBuilder().setJITTargetMachineBuilder(target).create());

  orc::SymbolMap symbols;
  auto define = [&](StringRef name, auto *function) {
    symbols[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                           JITSymbolFlags::Exported};
  };
  define(hooks::translateName, hooks::translate);
  define(hooks::translateSharedName, hooks::translateShared);
  define(hooks::performName, hooks::perform);
  define(hooks::trapName, hooks::trap);
  define("__truncsfbf2", floatToBFloat);
  define("__truncdfbf2", narrowDouble<APFloat::BFloat>);
  define("__truncdfhf2", narrowDouble<APFloat::IEEEhalf>);
  orc::JITDylib &library = jit->getMainJITDylib();
  cantFail(library.define(orc::absoluteSymbols(std::move(symbols))));
  // After a local dlopen of the stand-in, the process's symbols may lack these.
  for (const char *name : {"libm.so.6", "libgcc_s.so.1"})
    library.addGenerator(
        orFail(orc::DynamicLibrarySearchGenerator::Load(name, '\0')));
}

void targetHost(Module &module) {
  const TargetMachine &machine = *Host::get().quick;
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
}

HostCode compileForHost(const Function &entry, Effort effort,
                        const Memory &memory) {
  Host &host = Host::get();
  ValueToValueMapTy copies;
  auto module =
      CloneModule(*entry.getParent(), copies,
                  [&](const GlobalValue *value) { return value == &entry; });
  auto &copy = cast<Function>(*copies[&entry]);
  copy.setName("stand_in.kernel." + Twine(host.numCompiled++));
  if (effort == Effort::Optimized)
    inlineChecks(copy, memory);

  orc::SimpleCompiler compile(effort == Effort::Quick ? *host.quick
                                                      : *host.optimizing);
  auto tracker = host.jit->getMainJITDylib().createResourceTracker();
  cantFail(host.jit->addObjectFile(tracker, orFail(compile(*module))));
  std::shared_ptr<void> owner(
      nullptr, [tracker](void *) { cantFail(tracker->remove()); });
  return {orFail(host.jit->lookup(copy.getName())).toPtr<Entry *>(), owner};
}

} // namespace onnxc::standin
