#include "lib/Support/ElementType.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Decompose.h"
#include "targets/CUDA/Kernel.h"
#include "targets/CUDA/Target.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc::cuda {

void registerDialects(DialectRegistry &registry) {
  registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
}

/// A buffer is aligned to `maxAccessBytes`. But the runtime moves the start of
/// a state by whole rows, to a sequence or a window.
static Size stepOf(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (!argument)
    return 0;
  auto state = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                   .getArgAttrOfType<plan::StateAttr>(argument.getArgNumber(),
                                                      plan::stateBufferAttr);
  return !state || state.getBefore().empty()   ? 0
         : state.getBefore().back().isStatic() ? state.getBefore().back()
                                               : 1;
}

static LaunchFacts factsOf(ArrayRef<plan::LaunchOp> launches) {
  LaunchFacts all{SmallVector<int64_t>(plan::buffersOf(launches.front()).size(),
                                       maxAccessBytes)};
  for (plan::LaunchOp launch : launches) {
    all.overwritesInput |=
        llvm::is_contained(launch.getInputs(), launch.getOutput());
    for (auto [alignment, buffer, offset] :
         llvm::zip(all.alignments, launch.getBuffers(), launch.getOffsets()))
      for (const Size &elements : {offset, stepOf(buffer)})
        while (!provedMultiple(
            elements * byteWidth(plan::tensorIn(buffer).getElementType()),
            alignment))
          alignment /= 2;
  }
  return all;
}

namespace {
/// One of the functions of a kernel, and when a run takes it.
struct Function {
  int64_t number;
  Shape sizes;
  Size blocks;
};

class FunctionEmitter {
public:
  FunctionEmitter(Block &module, const CudaTarget &target)
      : module(module), target(target) {}

  SmallVector<Function> emitAll(plan::KernelOp op, const LaunchFacts &facts);

  SmallVector<std::string> faults;

private:
  Block &module;
  const CudaTarget &target;
  int64_t count = 0;
};
} // namespace

static Grid emitBody(Kernel &k, const CudaStrategy *strategy) {
  Operation *anchor = plan::findAnchor(k.op.getBody());
  if (strategy)
    return strategy->emit(k, anchor);
  if (auto reduce = dyn_cast_or_null<graph::ReduceOp>(anchor))
    return emitReduce(k, reduce);
  return anchor ? emitSerial(k, anchor) : emitLoops(k);
}

/// Each alternative first assumes that free sizes suit its vectors. Only if it
/// has made use of that does it need a second function.
SmallVector<Function> FunctionEmitter::emitAll(plan::KernelOp op,
                                               const LaunchFacts &facts) {
  SmallVector<Function> functions;
  // One, unless an earlier function is taken or the result has no elements.
  Size isOpen = min(typeOf(op.getYielded()).getNumElements(), 1);
  auto emit = [&](const CudaStrategy *strategy,
                  const CudaStrategy::Alternative &alternative) {
    for (bool mayAssume : {true, false}) {
      std::string name = op.getName().str();
      if (!functions.empty())
        name += "_" + std::to_string(functions.size());
      Kernel k(module, name, op, target.gpu, facts, faults);
      k.variant = alternative.variant;
      k.mayAssume = mayAssume;
      Grid grid = emitBody(k, strategy);
      k.finish(grid);
      Size fits = 1 - min(k.misfit, 1);
      Size isTaken = min(isOpen, min(alternative.condition, fits));
      functions.push_back({count++, joined<Size>(k.symbols, k.mapSizes),
                           grid.blocks * isTaken});
      isOpen = min(isOpen, 1 - min(alternative.condition, fits));
      if (k.misfit == 0)
        break;
    }
  };

  Operation *anchor = plan::findAnchor(op.getBody());
  const auto *usual =
                 static_cast<const CudaStrategy *>(target.strategyOf(anchor)),
             *fastPath =
                 static_cast<const CudaStrategy *>(target.fastPathOf(anchor));
  if (fastPath) {
    Strategy::Limit limit = fastPath->limit(anchor);
    emit(fastPath, {Variant(), 1 - clamp(limit.size - limit.most, 0, 1)});
  }
  if (!usual)
    emit(nullptr, {});
  else
    for (const CudaStrategy::Alternative &own : usual->alternatives(anchor))
      emit(usual, own);
  return functions;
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
                         sharedArray, Attribute(), sharedAlignment,
                         sharedAddressSpace);

  FunctionEmitter emitter(*kernels.getBody(), target);
  for (auto &[op, launches] : launchesOf) {
    SmallVector<Function> functions = emitter.emitAll(op, factsOf(launches));
    for (plan::LaunchOp launch : launches) {
      b.setInsertionPoint(launch);
      for (const Function &own : functions)
        plan::DispatchOp::create(b, launch.getLoc(), own.number,
                                 launch.getBuffers(), launch.getOffsets(),
                                 own.sizes, own.blocks,
                                 /*alternative=*/&own != &functions.front());
      plan::WorkspaceOp unused = launch.getWorkspaceOp();
      launch.erase();
      if (unused) // A block's scratch memory is its shared memory.
        unused.erase();
    }
    op.erase();
  }
  kernels->setAttr(
      plan::faultsAttr,
      b.getStrArrayAttr(llvm::to_vector_of<StringRef>(emitter.faults)));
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
