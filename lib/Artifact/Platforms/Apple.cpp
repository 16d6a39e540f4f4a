// macOS and iOS. A dylib is linked against a generated description of
// libSystem, so compiling needs no SDK.

#include "lib/Artifact/Output.h"
#include "lib/Artifact/Platform.h"
#include "lib/Artifact/Platforms/Linking.h"
#include "onnxc/runtime.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace onnxc {

/// What lib/Runtime/Systems/Apple*.c declare, and what LLVM and lld may call.
static constexpr StringLiteral libSystemSymbols[] = {
    "___bzero",
    "_arc4random_buf",
    "_bzero",
    "_clock_gettime_nsec_np",
    "_close",
    "_dladdr",
    "_free",
    "_fstat",
    "_fstat$INODE64",
    "_getpid",
    "_mach_task_self_",
    "_memcpy",
    "_memset",
    "_mmap",
    "_munmap",
    "_open",
    "_posix_memalign",
    "_pread",
    "_pthread_create",
    "_pthread_join",
    "_pthread_mach_thread_np",
    "_pthread_self",
    "_pthread_sigmask",
    "_readlink",
    "_sched_yield",
    "_semaphore_create",
    "_semaphore_destroy",
    "_semaphore_signal",
    "_semaphore_wait",
    "_sysctlbyname",
    "dyld_stub_binder",
};

namespace {

class Apple : public Platform {
public:
  explicit Apple(PlatformTraits traits) : Platform(std::move(traits)) {}

  bool provides(StringRef symbol) const override {
    return llvm::is_contained(libSystemSymbols, symbol);
  }

  void link(const LinkJob &job) const override;
};

} // namespace

void Apple::link(const LinkJob &job) const {
  std::string architecture = triple.getArchName().str(),
              version = triple.getOSVersion().getAsString(),
              system = triple.isSimulatorEnvironment() ? "ios-simulator"
                       : triple.isiOS()                ? "ios"
                                                       : "macos",
              entry = "_" + job.entry, alias = "_" ONNXC_ENTRY_SYMBOL;
  TemporaryFolder folder;
  std::string libSystem = folder.write(
      "libSystem.tbd", formatv("--- !tapi-tbd\n"
                               "tbd-version: 4\n"
                               "targets: [ {0}-{1} ]\n"
                               "install-name: /usr/lib/libSystem.B.dylib\n"
                               "exports:\n"
                               "  - targets: [ {0}-{1} ]\n"
                               "    symbols: [ {2} ]\n"
                               "...\n",
                               architecture, system,
                               llvm::join(ArrayRef(libSystemSymbols), ", "))
                           .str());

  // The room after the header lets `install_name_tool` and `codesign` add to
  // it.
  std::vector<std::string> arguments{"ld64.lld",
                                     "-dylib",
                                     "-dead_strip",
                                     "-no_fixup_chains",
                                     "-headerpad_max_install_names",
                                     "-o",
                                     job.output,
                                     libSystem};
  arguments.insert(arguments.end(), {"-arch", architecture, "-platform_version",
                                     system, version, version});
  arguments.insert(arguments.end(), {"-alias", entry, alias, "-exported_symbol",
                                     entry, "-exported_symbol", alias});
  arguments.insert(
      arguments.end(),
      {"-install_name", "@rpath/" + llvm::sys::path::filename(job.output).str(),
       "-undefined", job.allowsUndefined ? "dynamic_lookup" : "error"});
  if (triple.isAArch64()) // It does not load without a signature.
    arguments.emplace_back("-adhoc_codesign");
  llvm::append_range(arguments, job.inputs);
  runLinker(arguments);
}

std::unique_ptr<Platform> createApple(const llvm::Triple &triple, StringRef) {
  using llvm::Triple;
  bool isArm = triple.getArch() == Triple::aarch64 && !triple.isArm64e(),
       isMac =
           triple.isMacOSX() && (isArm || triple.getArch() == Triple::x86_64),
       isPhone = triple.getOS() == Triple::IOS && isArm &&
                 !triple.isMacCatalystEnvironment();
  if (!isMac && !isPhone)
    return nullptr;
  // A triple may name a later version than the oldest that is supported.
  llvm::VersionTuple version = triple.getOSVersion();
  if (isMac)
    triple.getMacOSXVersion(version);
  version = std::max(version, llvm::VersionTuple(isMac ? 11 : 14, 0));
  StringRef architecture = isArm ? "arm64" : "x86_64";
  return std::make_unique<Apple>(PlatformTraits{
      .triple = Triple(formatv("{0}-apple-{1}{2}{3}", architecture,
                               isMac ? "macos" : "ios", version.getAsString(),
                               isPhone && triple.isSimulatorEnvironment()
                                   ? "-simulator"
                                   : "")
                           .str()),
      .runtimeName = (architecture + "-apple-macos11").str(),
      .endings = {{".dylib", OutputKind::SharedLibrary},
                  {".a", OutputKind::Archive},
                  {".o", OutputKind::Object}}});
}

} // namespace onnxc
