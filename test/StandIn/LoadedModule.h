// A module, made from the LLVM IR that its PTX was generated from.

#pragma once

#include "test/StandIn/Kernel.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"

namespace onnxc::standin {

class LoadedModule {
public:
  /// The IR is `cuda-HASH.ll`, in one of `folders` or in ONNXC_STAND_IN_IR.
  LoadedModule(Device &device, const char *image,
               llvm::ArrayRef<std::string> folders);

  /// The pointer expires when the module is unloaded.
  std::weak_ptr<Kernel> findKernel(llvm::StringRef name) const;

private:
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  std::vector<Allocation> variables;
  llvm::StringMap<std::shared_ptr<Kernel>> kernels;
};

} // namespace onnxc::standin
