#include "lib/Artifact/Platform.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

namespace onnxc {

namespace {
struct System {
  std::unique_ptr<Platform> (*create)(const llvm::Triple &);
  /// For messages.
  StringLiteral triples;
};
} // namespace

static constexpr System systems[] = {
    {createLinux, "x86_64-linux-gnu, aarch64-linux-gnu, riscv64-linux-gnu"},
    {createFirmware, "arm-none-eabi, arm-none-eabihf"},
};

std::unique_ptr<Platform> Platform::create(StringRef triple) {
  llvm::Triple parsed(llvm::Triple::normalize(
      triple.empty() ? llvm::sys::getProcessTriple() : triple));
  for (const System &system : systems)
    if (std::unique_ptr<Platform> platform = system.create(parsed))
      return platform;
  unsupported(
      "the triple '{0}' is not supported; these are: {1}", triple,
      llvm::join(llvm::map_range(systems, std::mem_fn(&System::triples)),
                 ", "));
}

} // namespace onnxc
