#include "test/StandIn/LoadedModule.h"

#include "test/StandIn/HookBuilder.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace onnxc::standin {

/// PTX runs on its target and on later ones, but `sm_90a` only on sm_90.
static void checkTarget(StringRef ptx, int capability) {
  SmallVector<StringRef> parts;
  int target = 0;
  Regex directive("^[ \t]*\\.target[ \t]+sm_([0-9]+)(a?)", Regex::Newline);
  if (!directive.match(ptx, &parts) || parts[1].getAsInteger(10, target))
    fail(CUDA_ERROR_INVALID_PTX, "the image is not PTX with a .target");
  if (parts[2].empty() ? target > capability : target != capability)
    throw Failure(CUDA_ERROR_INVALID_PTX);
}

static std::string findIR(StringRef ptx, ArrayRef<std::string> added) {
  SmallVector<StringRef> folders(added);
  StringRef(std::getenv("ONNXC_STAND_IN_IR")).split(folders, ':', -1, false);
  std::string name = formatv("cuda-{0:x-16}.ll", xxh3_64bits(ptx));
  // The latest folder is the likeliest.
  for (StringRef folder : reverse(folders))
    if (std::string path = (folder + "/" + name).str(); sys::fs::exists(path))
      return path;
  fail(CUDA_ERROR_FILE_NOT_FOUND, "{0} is in none of the {1} known folders",
       name, folders.size());
}

static std::unique_ptr<Module> readIR(StringRef path, LLVMContext &context) {
  std::string message;
  raw_string_ostream os(message);
  SMDiagnostic error;
  std::unique_ptr<Module> module = parseAssemblyFile(path, error, context);
  if (!module)
    error.print(nullptr, os, /*ShowColors=*/false);
  if (!module || verifyModule(*module, &os))
    fail(CUDA_ERROR_INVALID_PTX, "{0} is not valid IR: {1}", path, message);
  if (!module->getModuleInlineAsm().empty())
    fail(CUDA_ERROR_NOT_SUPPORTED, "{0} has inline assembly: {1}", path,
         module->getModuleInlineAsm());
  StripDebugInfo(*module);
  return module;
}

static Allocation allocateVariable(GlobalVariable &variable, Memory &memory) {
  if (variable.isDeclaration() || variable.getInitializer()->needsRelocation())
    fail(CUDA_ERROR_NOT_SUPPORTED, "@{0} is external or holds an address",
         variable.getName());
  const DataLayout &layout = variable.getDataLayout();
  Constant *value = variable.getInitializer();
  Allocation allocation(memory, layout.getTypeAllocSize(value->getType()));
  if (auto *array = dyn_cast<ConstantDataArray>(value)) {
    copy(array->getRawDataValues(), allocation.bytes());
    return allocation;
  }
  Type *byte = Type::getInt8Ty(variable.getContext());
  for (uint64_t i = 0; i < allocation.size(); ++i)
    if (auto *known = dyn_cast_or_null<ConstantInt>(
            ConstantFoldLoadFromConst(value, byte, APInt(64, i), layout)))
      allocation.bytes()[i] = known->getZExtValue();
  return allocation;
}

LoadedModule::LoadedModule(Device &device, const char *image,
                           ArrayRef<std::string> folders) {
  StringRef ptx(image);
  if (ptx.starts_with("\177ELF"))
    throw Failure(CUDA_ERROR_NO_BINARY_FOR_GPU);
  checkTarget(ptx, device.capability);
  module = readIR(findIR(ptx, folders), context);
  targetHost(*module);

  GlobalAddresses addresses;
  for (GlobalVariable &variable : module->globals())
    if (!isShared(variable.getType()) && variable.isConstantUsed()) {
      variables.push_back(allocateVariable(variable, device.memory));
      addresses[&variable] = variables.back().address();
    }

  for (Function *function : to_vector(make_pointer_range(*module))) {
    if (function->getCallingConv() != CallingConv::PTX_Kernel ||
        function->isDeclaration())
      continue;
    std::string name = function->getName().str();
    try {
      kernels[name] =
          std::make_shared<Kernel>(device, retarget(*function, addresses));
    } catch (const Failure &failure) {
      fail(failure.code, "kernel {0}: {1}", name, failure.what());
    }
  }

  // No kernel refers to these any more, and the host could not emit them all.
  for (GlobalVariable &variable : make_early_inc_range(module->globals())) {
    variable.replaceAllUsesWith(PoisonValue::get(variable.getType()));
    variable.eraseFromParent();
  }
}

std::weak_ptr<Kernel> LoadedModule::findKernel(StringRef name) const {
  if (std::shared_ptr<Kernel> kernel = kernels.lookup(name))
    return kernel;
  fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel {0}", name);
}

} // namespace onnxc::standin
