#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Threading.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/DialectConversion.h"
#include "targets/Common/Lowering.h"
#include "targets/Common/Math.h"

namespace onnxc {

namespace {
struct LowerToLLVM : PassWrapper<LowerToLLVM, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToLLVM)

  StringRef getArgument() const override { return "lower-to-llvm"; }
  StringRef getDescription() const override {
    return "Expand the elementary functions, and convert to the llvm dialect";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect,
                    vector::VectorDialect>();
  }

  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    populateMathToLLVMConversionPatterns(types, patterns);
    vector::populateVectorBroadcastLoweringPatterns(patterns);
    populateVectorToLLVMConversionPatterns(types, patterns);
    ub::populateUBToLLVMConversionPatterns(types, patterns);
    FrozenRewritePatternSet conversions(std::move(patterns));
    LLVMConversionTarget target(getContext());
    target.addLegalDialect("gpu", "nvvm");

    SmallVector<Operation *> functions;
    getOperation().walk<WalkOrder::PreOrder>([&](LLVM::LLVMFuncOp function) {
      functions.push_back(function);
      return WalkResult::skip();
    });
    auto lower = [&](Operation *function) {
      if (failed(expandMath(function)))
        return failure();
      // Generators emit many duplicates, and converting an op costs more than
      // eliminating it.
      IRRewriter rewriter(&getContext());
      DominanceInfo dominance(function);
      eliminateCommonSubExpressions(rewriter, dominance, function);
      return applyFullConversion(function, target, conversions);
    };
    if (failed(failableParallelForEach(&getContext(), functions, lower)))
      signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> createLowerToLLVM() {
  return std::make_unique<LowerToLLVM>();
}

} // namespace onnxc
