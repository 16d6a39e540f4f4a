// A Cortex-M with no operating system: ELF objects that need no C library.
// Their weights are a constant, which every linker script puts into flash.

#include "lib/Artifact/Platforms/Elf.h"

namespace onnxc {

namespace {

class Firmware : public Platform {
public:
  explicit Firmware(const llvm::Triple &triple)
      : Platform({.triple = triple,
                  .runtimeName = "thumbv7m-none-eabi",
                  .endings = {{".a", OutputKind::Archive},
                              {".o", OutputKind::Object}},
                  .defaultCpu = "",
                  .hasHeap = false,
                  .mergesObjects = true}) {}

  /// Only the arithmetic routines of the firmware's own compiler.
  bool provides(StringRef symbol) const override {
    return symbol.starts_with("__aeabi_");
  }

  void link(const LinkJob &job) const override { elf::linkObject(job); }
};

} // namespace

std::unique_ptr<Platform> createFirmware(const llvm::Triple &triple,
                                         StringRef) {
  using llvm::Triple;
  bool isOurs =
      llvm::is_contained({Triple::arm, Triple::thumb}, triple.getArch()) &&
      triple.isOSUnknown() &&
      llvm::is_contained({Triple::EABI, Triple::EABIHF},
                         triple.getEnvironment());
  return isOurs ? std::make_unique<Firmware>(triple) : nullptr;
}

} // namespace onnxc
