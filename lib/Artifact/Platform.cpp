#include "lib/Artifact/Platform.h"

#include "dialects/Plan/Ops.h"
#include "lib/Artifact/Packing.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/TargetParser/Host.h"

namespace onnxc {

namespace {
struct System {
  PlatformFactory *create;
  /// For messages.
  StringLiteral triples;
};
} // namespace

static constexpr System systems[] = {
    {createLinux, "x86_64-linux-gnu, aarch64-linux-gnu, riscv64-linux-gnu, "
                  "armv7-linux-gnueabihf,\n  x86_64-linux-musl, "
                  "aarch64-linux-musl, aarch64-linux-android, "
                  "x86_64-linux-android"},
    {createWindows,
     "x86_64-windows-msvc, x86_64-windows-gnu, aarch64-windows-msvc"},
    {createApple, "arm64-apple-macos, x86_64-apple-macos, arm64-apple-ios, "
                  "arm64-apple-ios-simulator"},
    {createWebAssembly, "wasm32"},
    {createFirmware, "arm-none-eabi, arm-none-eabihf"},
};

std::unique_ptr<const Platform> Platform::create(StringRef triple,
                                                 StringRef output) {
  llvm::Triple parsed(llvm::Triple::normalize(
      triple.empty() ? llvm::sys::getProcessTriple() : triple));
  for (const System &system : systems)
    if (std::unique_ptr<Platform> platform = system.create(parsed, output)) {
      if (triple.empty())
        platform->defaultCpu = "";
      return platform;
    }
  unsupported(
      "the triple '{0}' is not supported; these are:\n  {1}", triple,
      llvm::join(llvm::map_range(systems, std::mem_fn(&System::triples)),
                 ",\n  "));
}

OutputKind Platform::kindOf(StringRef output) const {
  for (auto [ending, kind] : endings)
    if (output.ends_with(ending))
      return kind;
  wrongUsage("the output '{0}' must end in {1} or {2} for {3}{4}", output,
             llvm::join(llvm::make_first_range(llvm::drop_end(endings)), ", "),
             endings.back().first, triple.str(),
             hasHeap ? "" : ", which has no shared library");
}

llvm::Constant *Platform::placeWeights(llvm::Module &module,
                                       const PackedWeights &weights) const {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  weights.writeTo(os, Jobs{1});
  llvm::Constant *content =
      llvm::ConstantDataArray::getString(module.getContext(), bytes, false);
  auto *global = new llvm::GlobalVariable(
      module, content->getType(), /*isConstant=*/true,
      llvm::GlobalValue::InternalLinkage, content, "onnxc.weights");
  global->setAlignment(llvm::Align(plan::bufferAlignment));
  return global;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): others change it.
void Platform::write(const LinkJob &job, std::string linked,
                     const PackedWeights *, Jobs, raw_ostream &os) const {
  using llvm::object::Archive;
  if (job.kind != OutputKind::Archive) {
    os << linked;
    return;
  }
  llvm::cantFail(llvm::writeArchiveToStream(
      os, llvm::NewArchiveMember({linked, "model.o"}),
      llvm::SymtabWritingMode::NormalSymtab,
      Archive::getDefaultKindForTriple(triple), /*Deterministic=*/true,
      /*Thin=*/false));
}

} // namespace onnxc
