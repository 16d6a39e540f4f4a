#include "targets/CPU/Machine.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

namespace onnxc::cpu {

/// Those that the runtime is built for.
static constexpr StringLiteral intelTriple = "x86_64-unknown-linux-gnu",
                               armTriple = "aarch64-unknown-linux-gnu";

/// A virtual machine may lack features that its processor's name implies.
static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

static bool hasFeature(const llvm::TargetMachine &generator,
                       StringRef feature) {
  return generator.getMCSubtargetInfo()->checkFeatures(feature);
}

/// With NEON, which all of them have. The default is the first of the line.
static Machine describeArm(StringRef cpu) {
  if (!cpu.empty() && !llvm::AArch64::parseCpu(cpu))
    wrongUsage("unknown CPU '{0}'; the names are clang's, as cortex-a76", cpu);
  Machine machine{.triple = armTriple.str(),
                  .cpu = cpu.empty() ? "generic" : cpu.str(),
                  .features = "",
                  .lanes = 4,
                  .registers = 28, // Of 32: LLVM loads several rows ahead.
                  .cacheBytes = 512 << 10,
                  .convertsF16 = true};
  if (hasFeature(*machine.createCodeGenerator(), "+dotprod"))
    machine.bytes = Machine::Bytes::Sdot;
  return machine;
}

Machine Machine::describe(StringRef triple, StringRef cpu) {
  llvm::Triple parsed(llvm::Triple::normalize(
      triple.empty() ? llvm::sys::getProcessTriple() : triple));
  bool isArm = parsed.getArch() == llvm::Triple::aarch64;
  if ((!isArm && parsed.getArch() != llvm::Triple::x86_64) ||
      !parsed.isOSLinux() ||
      !llvm::is_contained({llvm::Triple::GNU, llvm::Triple::UnknownEnvironment},
                          parsed.getEnvironment()))
    unsupported("the triple '{0}' is not supported; {1} and {2} are", triple,
                intelTriple, armTriple);
  if (cpu.contains(','))
    unsupported("an artifact for several CPUs ({0}) is not implemented", cpu);
  if (isArm)
    return describeArm(cpu);
  bool isHost = cpu.empty() || cpu == "native";
  if (!isHost &&
      llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
    wrongUsage(
        "unknown CPU '{0}'; the names are clang's, as x86-64-v3 or znver3",
        cpu);

  Machine machine{intelTriple.str(),
                  (isHost ? llvm::sys::getHostCPUName() : cpu).str(),
                  isHost ? hostFeatures() : ""};
  auto generator = machine.createCodeGenerator();
  auto has = [&](StringRef feature) { return hasFeature(*generator, feature); };
  if (!has("+sse4.2"))
    unsupported("the CPU '{0}' is not supported; the oldest is x86-64-v2",
                machine.cpu);
  machine.lanes = has("+avx512f") ? 16 : has("+avx") ? 8 : 4;
  machine.registers = has("+avx512f") ? 32 : 16;
  machine.cacheBytes = has("+avx512f") ? 1 << 20 : 512 << 10;
  machine.convertsF16 = has("+f16c");
  if (has(machine.lanes == 16  ? "+avx512bw"
          : machine.lanes == 8 ? "+avx2"
                               : "+ssse3"))
    machine.bytes = has(machine.lanes == 16 ? "+avx512vnni" : "+avxvnni")
                        ? Bytes::Vnni
                        : Bytes::Pairs;
  return machine;
}

bool Machine::runsHere() const {
  if (triple != intelTriple)
    return false;
  if (!features.empty())
    return features == hostFeatures();
  SmallVector<StringRef> needed;
  llvm::X86::getFeaturesForCPU(cpu, needed);
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return llvm::all_of(needed, [&](StringRef feature) {
    return !host.contains(feature) || host.lookup(feature);
  });
}

std::unique_ptr<llvm::TargetMachine> Machine::createCodeGenerator() const {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
  });
  std::string error;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  llvm::TargetOptions options;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      llvm::Triple(triple), cpu, features, options, llvm::Reloc::PIC_));
}

} // namespace onnxc::cpu
