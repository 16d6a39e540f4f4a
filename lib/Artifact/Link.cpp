#include "lib/Artifact/Link.h"

#include "lib/Artifact/Elf.h"
#include "lib/Artifact/Output.h"
#include "lib/Support/Error.h"
#include "lld/Common/Driver.h"
#include "onnxc/runtime.h"
#include "targets/CPU/Target.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ObjectFile.h"

#include <map>

LLD_HAS_DRIVER(elf)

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

void checkSelfContained(StringRef object, const cpu::Machine &machine,
                        const std::set<std::string> &custom) {
  auto file = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({object, "model"}));
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    StringRef name = llvm::cantFail(symbol.getName());
    if (!(llvm::cantFail(symbol.getFlags()) &
          llvm::object::SymbolRef::SF_Undefined) ||
        name.empty() || custom.contains(name.str()))
      continue;
    // Firmware has the arithmetic routines of its compiler, and nothing else.
    if (machine.isBare()) {
      if (!name.starts_with("__aeabi_"))
        unsupported("the model needs the C library, for '{0}', and firmware "
                    "may have none",
                    name);
    } else if (!llvm::is_contained(llvm::make_first_range(libcFunctions),
                                   name)) {
      invalid("internal error: the generated code needs '{0}'", name);
    }
  }
}

static void runLinker(ArrayRef<std::string> arguments) {
  SmallVector<const char *> argv{"ld.lld", "-shared", "--threads=1"};
  for (const std::string &argument : arguments)
    argv.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(argv, stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    invalid("cannot link: {0}", StringRef(messages).trim());
}

/// A library that has the names and versions of libc.so.6, and no code.
static std::string makeLibcStub(const TemporaryFolder &folder,
                                StringRef triple) {
  llvm::LLVMContext context;
  llvm::Module module("libc", context);
  cpu::Machine machine = cpu::Machine::describe(triple, "");
  module.setTargetTriple(llvm::Triple(machine.triple));
  std::map<StringRef, std::string> byVersion;
  for (auto [name, version] : libcFunctions) {
    module.appendModuleInlineAsm(
        formatv(".globl {0}; .type {0},@function; {0}:", name).str());
    // The other ports began with versions that have them all.
    byVersion[machine.architecture == cpu::Architecture::Arm64 ? "2.17"
              : machine.architecture == cpu::Architecture::RiscV
                  ? "2.27"
                  : StringRef(version)] += (name + ";").str();
  }
  std::string script;
  for (const auto &[version, names] : byVersion)
    script += formatv("GLIBC_{0} {{ {1} };\n", version, names);

  std::string stub = folder.path("libc.so");
  runLinker({folder.write("libc.o", cpu::generateCode(module, machine,
                                                      cpu::CodeForm::Object)),
             "--version-script", folder.write("libc.map", script), "-soname",
             "libc.so.6", "-o", stub});
  return stub;
}

void linkShared(StringRef triple, StringRef input, StringRef entry,
                StringRef output, StringRef soname, bool hasCustomOps,
                ArrayRef<std::string> others) {
  TemporaryFolder folder;
  // Read-only after all that is writable, the weights get a segment to
  // themselves.
  std::string script =
      formatv("SECTIONS {{ {0} : {{ *({0}) } } INSERT AFTER .bss;\n"
              "{1} = {2};",
              weightsSection, ONNXC_ENTRY_SYMBOL, entry);
  std::vector<std::string> arguments{"--whole-archive", input.str(),
                                     "--no-whole-archive"};
  llvm::append_range(arguments, others);
  arguments.insert(
      arguments.end(),
      {makeLibcStub(folder, triple), "-T", folder.write("model.ld", script),
       "-z", hasCustomOps ? "undefs" : "defs", "-z", "now", "-Bsymbolic",
       "--eh-frame-hdr", "-soname", soname.str(), "-o", output.str()});
  runLinker(arguments);
}

} // namespace onnxc
