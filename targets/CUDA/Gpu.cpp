#include "targets/CUDA/Gpu.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cuda {

Gpu Gpu::describe(StringRef name) {
  constexpr int64_t known[] = {75, 80, 86, 87, 89, 90, 100, 103, 120, 121};
  if (name == "sm_90a")
    return {90, /*isSpecific=*/true};
  Gpu gpu{80};
  if (StringRef number = name;
      !name.empty() &&
      !(number.consume_front("sm_") &&
        llvm::to_integer(number.rtrim("af"), gpu.architecture, 10)))
    wrongUsage("--gpu takes a name such as sm_90, not '{0}'", name);
  if (!llvm::is_contained(known, gpu.architecture) ||
      (!name.empty() && name != gpu.name()))
    unsupported("the GPU {0} is not supported; there is sm_90a, and these, "
                "which run on later ones too: sm_{1:$[, sm_]}",
                name, llvm::make_range(std::begin(known), std::end(known)));
  return gpu;
}

std::unique_ptr<llvm::TargetMachine> Gpu::createTargetMachine() const {
  llvm::Triple triple("nvptx64-nvidia-cuda");
  static const llvm::Target *target = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(triple, error);
  }();
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, name(), features(), {}, std::nullopt));
}

} // namespace onnxc::cuda
