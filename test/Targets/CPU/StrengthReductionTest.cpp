#include "targets/CPU/StrengthReduction.h"

#include "targets/CPU/Machine.h"
#include "targets/Common/Lowering.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

#include <catch2/catch_test_macros.hpp>
#include <set>

using namespace onnxc;

/// for (i = 0; i < n; i += 8) for (k = i; k < i + 8; ++k) b[24 * k] = a[k];
/// with the inner loop unrolled.
static std::string unrolledCopy() {
  std::string body;
  for (int k : llvm::seq(8))
    body += llvm::formatv(R"(
      %k{0} = add i64 %i, {0}
      %from{0} = getelementptr float, ptr %a, i64 %k{0}
      %x{0} = load float, ptr %from{0}
      %to{0} = getelementptr [24 x float], ptr %b, i64 %k{0}
      store float %x{0}, ptr %to{0})",
                          k);
  return R"(
    define void @copy(ptr %a, ptr %b, i64 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop])" +
         body + R"(
      %next = add nuw nsw i64 %i, 8
      %more = icmp slt i64 %next, %n
      br i1 %more, label %loop, label %exit
    exit:
      ret void
    })";
}

namespace {
struct Addressing {
  std::set<llvm::Value *> bases;
  std::set<int64_t> displacements;
  int pointerPhis = 0;
};
} // namespace

static Addressing reduce(StringRef triple, StringRef cpu) {
  auto generator = cpu::Machine::describe(triple, cpu).createCodeGenerator();
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  auto module = llvm::parseAssemblyString(unrolledCopy(), error, context);
  module->setDataLayout(generator->createDataLayout());
  llvm::ModulePassManager passes;
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(
      llvm::createFunctionToLoopPassAdaptor(cpu::StrengthReduction())));
  runLLVMPasses(*module, *generator, passes);
  REQUIRE_FALSE(llvm::verifyModule(*module));

  Addressing result;
  for (llvm::Instruction &instruction :
       llvm::instructions(module->getFunction("copy"))) {
    result.pointerPhis += llvm::isa<llvm::PHINode>(instruction) &&
                          instruction.getType()->isPointerTy();
    if (llvm::Value *address = llvm::getLoadStorePointerOperand(&instruction)) {
      llvm::APInt offset(64, 0);
      result.bases.insert(address->stripAndAccumulateConstantOffsets(
          module->getDataLayout(), offset, /*AllowNonInbounds=*/true));
      result.displacements.insert(offset.getSExtValue());
    }
  }
  return result;
}

TEST_CASE("An unrolled loop gets one pointer for each stream") {
  Addressing arm = reduce("aarch64-unknown-linux-gnu", "generic");
  CHECK(arm.bases.size() == 2);
  CHECK(arm.pointerPhis == 2);
  CHECK(arm.displacements == std::set<int64_t>{0, 4, 8, 12, 16, 20, 24, 28, 96,
                                               192, 288, 384, 480, 576, 672});
}

TEST_CASE("A stream is indexed by the counter where the CPU can scale that") {
  Addressing x86 = reduce("x86_64-unknown-linux-gnu", "x86-64-v3");
  CHECK(x86.bases.size() == 2);
  CHECK(x86.pointerPhis == 1);
}
