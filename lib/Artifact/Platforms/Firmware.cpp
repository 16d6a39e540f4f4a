// A Cortex-M with no operating system: ELF objects that need no C library.

#include "dialects/Plan/Ops.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/Platforms/Elf.h"
#include "lib/Support/Error.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"

namespace onnxc {

namespace {

class Firmware : public Platform {
public:
  explicit Firmware(const llvm::Triple &triple)
      : Platform(triple, "thumbv7m-none-eabi") {}

  OutputKind kindOf(StringRef output) const override {
    if (!output.ends_with(".a") && !output.ends_with(".o"))
      wrongUsage("firmware has no operating system, and so no shared library; "
                 "the output '{0}' must end in .a or .o",
                 output);
    return output.ends_with(".a") ? OutputKind::Archive : OutputKind::Object;
  }
  bool hasHeap() const override { return false; }
  bool loadsLibraries() const override { return false; }

  /// Only the arithmetic routines of the firmware's own compiler.
  bool provides(StringRef symbol) const override {
    return symbol.starts_with("__aeabi_");
  }

  /// They are a constant like any other, which every linker script puts into
  /// flash.
  llvm::Constant *placeWeights(llvm::Module &module,
                               const PackedWeights &weights) const override {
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

  void link(const LinkJob &job) const override { elf::linkObject(job); }

  void write(const LinkJob &job, std::string linked, const PackedWeights *,
             Jobs, raw_ostream &os) const override {
    if (job.kind == OutputKind::Archive)
      elf::writeArchiveHeader(job.entry, linked.size(), os);
    os << linked;
  }
};

} // namespace

std::unique_ptr<Platform> createFirmware(const llvm::Triple &triple) {
  using llvm::Triple;
  bool isOurs =
      llvm::is_contained({Triple::arm, Triple::thumb}, triple.getArch()) &&
      triple.isOSUnknown() &&
      llvm::is_contained({Triple::EABI, Triple::EABIHF},
                         triple.getEnvironment());
  return isOurs ? std::make_unique<Firmware>(triple) : nullptr;
}

} // namespace onnxc
