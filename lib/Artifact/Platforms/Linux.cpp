// Linux with glibc. A shared library is linked against a generated stub of
// libc.so.6, so compiling needs no sysroot.

#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/Platforms/Elf.h"
#include "lib/Support/Error.h"
#include "onnxc/runtime.h"
#include "targets/CPU/Codegen.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

#include <map>

namespace onnxc {

/// What lib/Runtime/Systems/Linux.c declares and what LLVM may call, each with
/// the oldest version of glibc that has it as we use it. Without a version the
/// loader binds a function's first form, and some of those take other
/// arguments.
static constexpr std::pair<StringLiteral, StringLiteral> libcFunctions[] = {
    {"clock_getres", "2.17"},
    {"clock_gettime", "2.17"},
    {"dladdr", "2.2.5"},
    {"dlopen", "2.2.5"},
    {"dlsym", "2.2.5"},
    {"free", "2.2.5"},
    {"freelocale", "2.3"},
    {"getauxval", "2.16"},
    {"madvise", "2.2.5"},
    {"memcpy", "2.14"},
    {"memset", "2.2.5"},
    {"newlocale", "2.3"},
    {"posix_memalign", "2.2.5"},
    {"pthread_create", "2.2.5"},
    {"pthread_getcpuclockid", "2.2.5"},
    {"pthread_join", "2.2.5"},
    {"pthread_self", "2.2.5"},
    {"pthread_sigmask", "2.2.5"},
    {"sched_getaffinity", "2.3.4"},
    {"sched_yield", "2.2.5"},
    {"snprintf", "2.2.5"},
    {"strtod", "2.2.5"},
    {"syscall", "2.2.5"},
    {"uselocale", "2.3"},
};

namespace {

class Linux : public Platform {
public:
  explicit Linux(StringRef architecture)
      : Platform(llvm::Triple(architecture + "-unknown-linux-gnu"),
                 (architecture + "-linux-gnu").str()) {}

  OutputKind kindOf(StringRef output) const override {
    if (output.ends_with(".so"))
      return OutputKind::SharedLibrary;
    if (!output.ends_with(".a") && !output.ends_with(".o"))
      wrongUsage("the output '{0}' must end in .so, .a or .o", output);
    return output.ends_with(".a") ? OutputKind::Archive : OutputKind::Object;
  }

  bool provides(StringRef symbol) const override {
    return llvm::is_contained(llvm::make_first_range(libcFunctions), symbol);
  }

  llvm::Constant *placeWeights(llvm::Module &module,
                               const PackedWeights &weights) const override {
    return elf::addWeightsSection(module, triple, weights.size());
  }

  void link(const LinkJob &job) const override {
    job.kind == OutputKind::SharedLibrary ? linkShared(job)
                                          : elf::linkObject(job);
  }

  void write(const LinkJob &job, std::string linked,
             const PackedWeights *weights, Jobs jobs,
             raw_ostream &os) const override {
    elf::openWeightsSection(linked, triple);
    if (job.kind == OutputKind::Archive)
      elf::writeArchiveHeader(
          job.entry, linked.size() + (weights ? weights->size() : 0), os);
    os << linked;
    if (weights)
      weights->writeTo(os, jobs);
  }

private:
  std::string makeLibcStub(const TemporaryFolder &folder) const;
  void linkShared(const LinkJob &job) const;
};

} // namespace

/// A library that has the names and versions of libc.so.6, and no code.
std::string Linux::makeLibcStub(const TemporaryFolder &folder) const {
  llvm::LLVMContext context;
  llvm::Module module("libc", context);
  module.setTargetTriple(triple);
  std::map<StringRef, std::string> byVersion;
  for (auto [name, version] : libcFunctions) {
    module.appendModuleInlineAsm(
        formatv(".globl {0}; .type {0},@function; {0}:", name).str());
    // The other ports began with versions that have them all.
    byVersion[triple.isAArch64() ? "2.17"
              : triple.isRISCV() ? "2.27"
                                 : StringRef(version)] += (name + ";").str();
  }
  std::string script;
  for (const auto &[version, names] : byVersion)
    script += formatv("GLIBC_{0} {{ {1} };\n", version, names);

  std::string object = cpu::generateCode(
      module, cpu::Machine::describe(triple.str(), ""), cpu::CodeForm::Object);
  std::string stub = folder.path("libc.so");
  elf::runLinker({"-shared", folder.write("libc.o", object), "--version-script",
                  folder.write("libc.map", script), "-soname", "libc.so.6",
                  "-o", stub});
  return stub;
}

void Linux::linkShared(const LinkJob &job) const {
  TemporaryFolder folder;
  // Read-only after all that is writable, the weights get a segment to
  // themselves.
  std::string script =
      formatv("SECTIONS {{ {0} : {{ *({0}) } } INSERT AFTER .bss;\n"
              "{1} = {2};",
              elf::weightsSection, ONNXC_ENTRY_SYMBOL, job.entry);
  std::vector<std::string> arguments{"-shared", "--undefined=" + job.entry};
  llvm::append_range(arguments, job.inputs);
  arguments.insert(arguments.end(),
                   {makeLibcStub(folder), "-T",
                    folder.write("model.ld", script), "-z",
                    job.allowsUndefined ? "undefs" : "defs", "-z", "now",
                    "-Bsymbolic", "--gc-sections", "--eh-frame-hdr", "-soname",
                    job.libraryName, "-o", job.output});
  elf::runLinker(arguments);
}

std::unique_ptr<Platform> createLinux(const llvm::Triple &triple) {
  using llvm::Triple;
  bool isOurs =
      triple.isOSLinux() &&
      llvm::is_contained({Triple::GNU, Triple::UnknownEnvironment},
                         triple.getEnvironment()) &&
      llvm::is_contained({Triple::x86_64, Triple::aarch64, Triple::riscv64},
                         triple.getArch());
  return isOurs ? std::make_unique<Linux>(
                      Triple::getArchTypeName(triple.getArch()))
                : nullptr;
}

} // namespace onnxc
