#include "lib/Support/ElementType.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CUDA/Kernel.h"
#include "targets/CUDA/Target.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc::cuda {

void registerDialects(DialectRegistry &registry) {
  registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
}

/// Each buffer is aligned to `maxAccessBytes`, so only the offsets limit the
/// alignment of a tensor.
static LaunchFacts factsOf(ArrayRef<plan::LaunchOp> launches) {
  LaunchFacts all{SmallVector<int64_t>(plan::buffersOf(launches.front()).size(),
                                       maxAccessBytes)};
  for (plan::LaunchOp launch : launches) {
    all.overwritesInput |=
        llvm::is_contained(launch.getInputs(), launch.getOutput());
    for (auto [alignment, buffer, offset] :
         llvm::zip(all.alignments, launch.getBuffers(), launch.getOffsets()))
      while (!provedMultiple(
          offset * byteWidth(plan::tensorIn(buffer).getElementType()),
          alignment))
        alignment /= 2;
  }
  return all;
}

static Grid emitBody(Kernel &k, const CudaTarget &target) {
  Operation *anchor = plan::findAnchor(k.op.getBody());
  if (const Strategy *strategy = target.strategyOf(anchor))
    return static_cast<const CudaStrategy *>(strategy)->emit(k, anchor);
  if (auto reduce = dyn_cast_or_null<graph::ReduceOp>(anchor))
    return emitReduce(k, reduce);
  return anchor ? emitSerial(k, anchor) : emitLoops(k);
}

static void emitKernels(ModuleOp module, const CudaTarget &target) {
  SymbolTable symbols(module);
  llvm::MapVector<plan::KernelOp, SmallVector<plan::LaunchOp>> launchesOf;
  module.walk([&](plan::LaunchOp launch) {
    if (auto kernel = symbols.lookup<plan::KernelOp>(launch.getKernel());
        plan::deviceOf(kernel) == target.attribute(module.getContext()))
      launchesOf[kernel].push_back(launch);
  });

  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  auto kernels = gpu::GPUModuleOp::create(
      b, "kernels",
      b.getArrayAttr(NVVM::NVVMTargetAttr::get(
          b.getContext(), /*optLevel=*/2, "nvptx64-nvidia-cuda",
          target.gpu.name(), target.gpu.features(), nullptr, nullptr,
          /*verifyTarget=*/false)));
  b.setInsertionPointToEnd(kernels.getBody());
  LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         sharedArray, Attribute(), maxAccessBytes,
                         sharedAddressSpace);

  SmallVector<std::string> faults;
  for (auto [number, entry] : llvm::enumerate(launchesOf)) {
    auto &[op, launches] = entry;
    LaunchFacts facts = factsOf(launches);
    Kernel k(*kernels.getBody(), op, target.gpu, facts, faults);
    Grid grid = emitBody(k, target);
    k.finish(grid);
    // A result with no elements has no blocks, however they are counted.
    grid.blocks *= min(typeOf(op.getYielded()).getNumElements(), 1);
    for (plan::LaunchOp launch : launches) {
      b.setInsertionPoint(launch);
      plan::DispatchOp::create(b, launch.getLoc(), number, launch.getBuffers(),
                               launch.getOffsets(), k.symbols, grid.blocks);
      plan::WorkspaceOp unused = launch.getWorkspaceOp();
      launch.erase();
      if (unused) // A block's scratch memory is its shared memory.
        unused.erase();
    }
    op.erase();
  }
  kernels->setAttr(plan::faultsAttr,
                   b.getStrArrayAttr(llvm::to_vector_of<StringRef>(faults)));
}

namespace {
struct EmitKernels : PassWrapper<EmitKernels, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitKernels)
  explicit EmitKernels(const CudaTarget &target) : target(target) {}

  StringRef getArgument() const override { return "emit-cuda"; }
  StringRef getDescription() const override {
    return "Generate the GPU's kernels of a plan";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
    registry.insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect,
                    scf::SCFDialect, vector::VectorDialect>();
  }
  void runOnOperation() override { emitKernels(getOperation(), target); }

  const CudaTarget &target;
};
} // namespace

std::unique_ptr<Pass> CudaTarget::createEmitPass() const {
  return std::make_unique<EmitKernels>(*this);
}

} // namespace onnxc::cuda
