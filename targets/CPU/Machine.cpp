#include "targets/CPU/Machine.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/RISCVTargetParser.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

namespace onnxc::cpu {

/// A virtual machine may lack features that its processor's name implies.
static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

/// Asks LLVM which features the machine's CPU has.
static Machine withFeatures(Machine machine) {
  auto generator = machine.createCodeGenerator();
  for (const llvm::SubtargetFeatureKV &feature :
       generator->getMCSubtargetInfo()->getEnabledProcessorFeatures())
    machine.allFeatures.insert(feature.Key);
  return machine;
}

/// With NEON, which all of them have. The default is the first of the line.
static Machine describeArm(StringRef triple, StringRef cpu) {
  if (!cpu.empty() && !llvm::AArch64::parseCpu(cpu))
    wrongUsage("unknown CPU '{0}'; the names are clang's, as cortex-a76", cpu);
  return withFeatures({.architecture = Architecture::Arm64,
                       .triple = triple.str(),
                       .cpu = cpu.empty() ? "generic" : cpu.str(),
                       .features = "",
                       .lanes = 4,
                       .registers = 28, // Of 32: LLVM loads several rows ahead.
                       .cacheBytes = 512 << 10});
}

/// An ARMv7-A with NEON.
static Machine describeArm32(StringRef triple, StringRef cpu) {
  namespace arm = llvm::ARM;
  if (!cpu.empty() && cpu != "generic" &&
      !llvm::is_contained({arm::ArchKind::ARMV7A, arm::ArchKind::ARMV7VE},
                          arm::parseCPUArch(cpu)))
    wrongUsage(
        "'{0}' is not a CPU of ARMv7-A; the names are clang's, as cortex-a7",
        cpu);
  return withFeatures({.architecture = Architecture::Arm32,
                       .triple = triple.str(),
                       .cpu = cpu.empty() ? "generic" : cpu.str(),
                       .features = "+neon",
                       .lanes = 4,
                       .registers = 14,
                       .cacheBytes = 256 << 10});
}

/// An engine on x86-64 has 15 registers, and loads all of a step's factors
/// first.
static Machine describeWasm(StringRef triple, StringRef cpu) {
  if (!cpu.empty() && cpu != "generic")
    wrongUsage("unknown CPU '{0}'; WebAssembly has generic and "
               "generic+relaxed-simd",
               cpu);
  return withFeatures({.architecture = Architecture::Wasm,
                       .triple = triple.str(),
                       .cpu = "generic",
                       .features = "+simd128,+atomics",
                       .lanes = 4,
                       .registers = 12,
                       .cacheBytes = 512 << 10});
}

/// LLVM spreads a vector over four of the 32 registers for floats.
static Machine describeScalar(Architecture architecture, std::string triple,
                              StringRef cpu, std::string features) {
  return withFeatures({.architecture = architecture,
                       .triple = std::move(triple),
                       .cpu = cpu.str(),
                       .features = std::move(features),
                       .lanes = 4,
                       .registers = 7,
                       .cacheBytes = 512 << 10});
}

static Machine describeRiscV(StringRef triple, StringRef cpu) {
  cpu = cpu.empty() ? "generic-rv64" : cpu;
  if (!llvm::RISCV::parseCPU(cpu, /*IsRV64=*/true))
    wrongUsage("unknown CPU '{0}'; the names are clang's, as sifive-u74", cpu);
  return describeScalar(Architecture::RiscV, triple.str(), cpu,
                        "+m,+a,+f,+d,+c");
}

/// The CPU decides the version of the architecture, and the triple whether
/// floats have registers. Helium's floats would flush denormals.
static Machine describeCortexM(const llvm::Triple &triple, StringRef cpu) {
  namespace arm = llvm::ARM;
  if (cpu.empty())
    cpu = triple.getSubArch() == llvm::Triple::NoSubArch
              ? "cortex-m4"
              : arm::getDefaultCPU(triple.getArchName());
  arm::ArchKind kind = arm::parseCPUArch(cpu);
  if (kind == arm::ArchKind::INVALID)
    wrongUsage("unknown CPU '{0}'; the names are clang's, as cortex-m4", cpu);
  if (!llvm::is_contained({arm::ArchKind::ARMV7M, arm::ArchKind::ARMV7EM,
                           arm::ArchKind::ARMV8MMainline,
                           arm::ArchKind::ARMV8_1MMainline},
                          kind))
    unsupported("the CPU '{0}' is not supported; with no operating system, "
                "Cortex-M3, M4, M7, M33 and later are",
                cpu);
  bool isHard = triple.getEnvironment() == llvm::Triple::EABIHF;
  if (isHard && arm::getDefaultFPU(cpu, kind) == arm::FK_NONE)
    wrongUsage("{0} has no registers for floats; its triple is arm-none-eabi",
               cpu);
  return describeScalar(Architecture::CortexM,
                        formatv("thumb{0}-unknown-none-eabi{1}",
                                arm::getSubArch(kind), isHard ? "hf" : ""),
                        cpu, isHard ? "-mve.fp" : "+soft-float,-fpregs");
}

static Machine describeX86(StringRef triple, StringRef cpu) {
  bool isHost = cpu.empty() || cpu == "native";
  if (!isHost &&
      llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
    wrongUsage(
        "unknown CPU '{0}'; the names are clang's, as x86-64-v3 or znver3",
        cpu);

  Machine machine =
      withFeatures({Architecture::X86, triple.str(),
                    (isHost ? llvm::sys::getHostCPUName() : cpu).str(),
                    isHost ? hostFeatures() : ""});
  if (!machine.has("sse4.2"))
    unsupported("the CPU '{0}' is not supported; the oldest is x86-64-v2",
                machine.cpu);
  return machine;
}

static Machine describeBase(StringRef triple, StringRef cpu) {
  using llvm::Triple;
  Triple parsed(Triple::normalize(triple.empty() ? llvm::sys::getProcessTriple()
                                                 : triple));
  switch (parsed.getArch()) {
  case Triple::x86_64:
    return describeX86(parsed.str(), cpu);
  case Triple::aarch64:
    return describeArm(parsed.str(), cpu);
  case Triple::riscv64:
    return describeRiscV(parsed.str(), cpu);
  case Triple::arm:
  case Triple::thumb:
    return parsed.isOSLinux() ? describeArm32(parsed.str(), cpu)
                              : describeCortexM(parsed, cpu);
  case Triple::wasm32:
    return describeWasm(parsed.str(), cpu);
  default:
    unsupported("the processor of the triple '{0}' is not supported", triple);
  }
}

/// Only what the runtime can ask the processor for may be added.
static std::string featuresFor(StringRef extension, Architecture architecture) {
  if (architecture == Architecture::X86 && extension == "amx")
    return "+amx-int8,+amx-bf16,+avx512vnni,+avx512bf16";
  if (extension.starts_with("amx") ||
      !llvm::is_contained(llvm::map_range(Machine::extensionsOf(architecture),
                                          std::mem_fn(&Machine::Need::feature)),
                          extension))
    wrongUsage("--cpu: unknown extension '{0}'; the names are LLVM's, as "
               "avx512vnni or i8mm, and amx",
               extension);
  return ("+" + extension).str();
}

Machine Machine::describe(StringRef triple, StringRef cpu) {
  SmallVector<StringRef> parts(llvm::split(cpu, '+'));
  Machine machine = describeBase(triple, parts.empty() ? "" : parts.front());
  for (StringRef extension : llvm::drop_begin(parts, !parts.empty())) {
    machine.cpu += "+" + extension.str();
    machine.features += (machine.features.empty() ? "" : ",") +
                        featuresFor(extension, machine.architecture);
    machine = withFeatures(machine);
  }
  if (machine.architecture != Architecture::X86)
    return machine;
  // AMX has not run on hardware yet, so a CPU's name does not imply it.
  if (!llvm::is_contained(parts, "amx"))
    for (StringRef part : {"amx-tile", "amx-int8", "amx-bf16"})
      machine.allFeatures.erase(part);
  machine.lanes = machine.has("avx512f") ? 16 : machine.has("avx") ? 8 : 4;
  machine.registers = machine.has("avx512f") ? 32 : 16;
  machine.cacheBytes = machine.has("avx512f") ? 1 << 20 : 512 << 10;
  return machine;
}

std::vector<Machine> Machine::describeAll(StringRef triple, StringRef cpus) {
  std::vector<Machine> all;
  for (StringRef cpu : llvm::split(cpus, ',')) {
    if (cpus.contains(',') &&
        llvm::is_contained({"", "native"}, cpu.split('+').first))
      wrongUsage("--cpu: each of '{0}' must be the name of a CPU", cpus);
    if (llvm::none_of(all, [&](const Machine &m) { return m.cpu == cpu; }))
      all.push_back(describe(triple, cpu));
  }
  auto rank = [](const Machine &m) {
    return std::tuple(m.lanes, m.needs().size(), m.cpu);
  };
  std::ranges::sort(all, std::greater(), rank);
  if (all.size() > 1 &&
      !llvm::is_contained(
          {Architecture::X86, Architecture::Arm64, Architecture::Wasm},
          all.front().architecture))
    unsupported(
        "only x86_64, aarch64 and wasm32 can choose among several CPUs");
  // Narrower vectors must cover the same panels, with registers left for rows.
  if (all.front().lanes != all.back().lanes)
    all.front().panelVectors = 2;
  for (Machine &machine : all)
    machine.sharesWeights = all.size() > 1;
  return all;
}

StringRef Machine::portableCpus(StringRef triple) {
  llvm::Triple parsed(triple);
  if (parsed.isX86())
    return "x86-64-v2,x86-64-v3,x86-64-v3+avxvnni,x86-64-v4,"
           "x86-64-v4+avx512vnni,x86-64-v4+avx512vnni+avx512bf16";
  if (parsed.isAArch64())
    return "generic,generic+dotprod,generic+dotprod+i8mm+bf16";
  return parsed.isWasm() ? "generic,generic+relaxed-simd" : "";
}

Machine Machine::oldest(StringRef triple) {
  return describe(triple, portableCpus(triple).split(',').first);
}

Machine Machine::commonTo(ArrayRef<Machine> machines) {
  return machines.size() == 1 ? machines[0] : oldest(machines[0].triple);
}

std::string namesOf(ArrayRef<Machine> machines) {
  return llvm::join(llvm::map_range(machines, std::mem_fn(&Machine::cpu)), ",");
}

bool Machine::runsHere() const {
  if (architecture != Architecture::X86)
    return false;
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return llvm::all_of(
      needs(), [&](const Need &need) { return host.lookup(need.feature); });
}

std::unique_ptr<llvm::TargetMachine> Machine::createCodeGenerator() const {
  static std::once_flag once;
  std::call_once(once, [] {
#define ONNXC_INITIALIZE(NAME)                                                 \
  LLVMInitialize##NAME##TargetInfo();                                          \
  LLVMInitialize##NAME##Target();                                              \
  LLVMInitialize##NAME##TargetMC();                                            \
  LLVMInitialize##NAME##AsmPrinter();                                          \
  LLVMInitialize##NAME##AsmParser()
    ONNXC_INITIALIZE(X86);
    ONNXC_INITIALIZE(AArch64);
    ONNXC_INITIALIZE(RISCV);
    ONNXC_INITIALIZE(ARM);
    ONNXC_INITIALIZE(WebAssembly);
#undef ONNXC_INITIALIZE
  });
  std::string error;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  llvm::TargetOptions options;
  options.EABIVersion = llvm::EABI::GNU; // Which calls memcpy by that name.
  options.MCOptions.ABIName =
      architecture == Architecture::RiscV ? "lp64d" : "";
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      llvm::Triple(triple), baseCpu(), features, options,
      isBare() || architecture == Architecture::Wasm ? llvm::Reloc::Static
                                                     : llvm::Reloc::PIC_,
      /*CM=*/std::nullopt,
      optimizesCode ? llvm::CodeGenOptLevel::Default
                    : llvm::CodeGenOptLevel::None));
}

} // namespace onnxc::cpu
