// Prepares a plan for runs whose sequences have different lengths.
//
// The runtime takes such sequences through the steps in lockstep, each as a
// batch of one with its own sizes, and in its own part of every buffer. So each
// gets just what it would get alone, and no kernel sees padding. Reading the
// weights once for each sequence would be slow, though. Where a launch does the
// same to every row, and the parts of its buffers follow each other as the rows
// of a batch do, one launch serves them all.

#include "dialects/Plan/KernelSizes.h"
#include "dialects/Plan/Signature.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

#define GEN_PASS_DEF_SEPARATESEQUENCES
#include "passes/Passes.h.inc"

namespace {
class SequenceSeparator {
public:
  SequenceSeparator(func::FuncOp model, plan::Signature signature, Size batch)
      : model(model), signature(std::move(signature)), batch(std::move(batch)) {
  }

  void run(const SymbolTable &kernels);

private:
  Size forOne(const Size &size) const { return withValue(size, batch, 1); }
  bool mentionsBatch(ArrayRef<Size> sizes) const {
    return llvm::is_contained(symbolsIn(sizes), batch);
  }
  std::optional<Size> partBytesOf(plan::AllocOp alloc) const;
  /// In elements; none if the runtime does not lay the parts end to end.
  std::optional<Size> partOf(Value buffer) const;
  bool treatsRowsAlike(plan::KernelOp kernel) const;
  bool canBatch(plan::LaunchOp launch, plan::KernelOp kernel) const;

  func::FuncOp model;
  plan::Signature signature;
  Size batch;
};
} // namespace

/// Parts whose size follows from a sequence's length are as large as the
/// longest could be.
std::optional<Size> SequenceSeparator::partBytesOf(plan::AllocOp alloc) const {
  Size bytes = forOne(plan::tensorIn(alloc).getNumBytes());
  if (signature.isShared(bytes))
    return max(bytes, 0);
  if (plan::isDynamic(alloc) || !isBounded(bytes))
    return std::nullopt;
  return llvm::alignTo(budgetedBytes(bytes), plan::bufferAlignment);
}

std::optional<Size> SequenceSeparator::partOf(Value buffer) const {
  TensorType type = plan::tensorIn(buffer);
  if (!signature.isShared(type.getNumElements()))
    return std::nullopt;
  auto port = dyn_cast<BlockArgument>(buffer);
  if (!port)
    return forOne(type.getNumElements());
  DictionaryAttr attributes =
      func::FuncOp(model).getArgAttrDict(port.getArgNumber());
  if (plan::Port(type, attributes).mayBeLeftOut() ||
      (attributes && attributes.contains(plan::stateBufferAttr)))
    return std::nullopt;
  return signature.partOf(type.getShape());
}

/// Whether each position along axis 0 of the result comes from that position of
/// the operands, and from a product's weights.
bool SequenceSeparator::treatsRowsAlike(plan::KernelOp kernel) const {
  bool isShared = true;
  OwningOpRef<plan::KernelOp> copy = kernel.clone();
  plan::replaceSizes(*copy, [&](const Size &size) {
    isShared &= signature.isShared(size);
    return size;
  });
  return isShared &&
         llvm::all_of(
             kernel.getBody().front().without_terminator(), [](Operation &op) {
               if (auto product = dyn_cast<graph::ProductOpInterface>(op))
                 return product.getRowAxis().has_value();
               if (auto normalize = dyn_cast<graph::NormalizeOp>(op))
                 return normalize.getAxis() > 0;
               return belongsTo<graph::Pointwise>(&op) ||
                      isa<graph::LiteralOp>(op);
             });
}

bool SequenceSeparator::canBatch(plan::LaunchOp launch,
                                 plan::KernelOp kernel) const {
  ArrayRef<Size> result = shapeOf(kernel.getYielded());
  if (result.empty() || forOne(result.front()) * batch != result.front() ||
      mentionsBatch(launch.getOffsets()))
    return false;
  for (auto [position, buffer, offset] :
       llvm::enumerate(launch.getBuffers(), launch.getOffsets())) {
    ArrayRef<Size> shape = shapeOf(kernel.getTensor(position)),
                   strides = kernel.getLayout(position).getStrides();
    if (shape.empty() || mentionsBatch(shape.drop_front()) ||
        mentionsBatch(strides) || !signature.isShared(offset))
      return false;
    if (buffer.getDefiningOp<plan::WeightOp>()) {
      if (mentionsBatch(shape) && strides.front() != 0)
        return false;
    } else if (shape.front() != result.front() ||
               partOf(buffer) != strides.front() * forOne(shape.front())) {
      return false;
    }
  }
  return true;
}

void SequenceSeparator::run(const SymbolTable &kernels) {
  bool allocatesInRun = false;
  model.walk([&](Operation *op) {
    auto call = dyn_cast<plan::CallOp>(op);
    auto workspace = dyn_cast<plan::WorkspaceOp>(op);
    auto alloc = dyn_cast<plan::AllocOp>(op);
    allocatesInRun |= (call && plan::usesHeap(call)) ||
                      (workspace && dependsOnData(workspace.getBytes())) ||
                      (alloc && !partBytesOf(alloc));
  });
  if (allocatesInRun)
    return;

  model->setAttr(plan::lockstepAttr, UnitAttr::get(model.getContext()));
  for (auto alloc : model.getOps<plan::AllocOp>())
    alloc.setParts(ArrayRef<Size>{batch, partBytesOf(alloc).value_or(0)});
  DenseMap<Operation *, bool> isRowWise;
  model.walk([&](plan::LaunchOp launch) {
    auto kernel = kernels.lookup<plan::KernelOp>(launch.getKernel());
    auto [known, isNew] = isRowWise.try_emplace(kernel);
    if (isNew)
      known->second = treatsRowsAlike(kernel);
    launch.setBatched(known->second && canBatch(launch, kernel));
  });
}

namespace {
struct SeparateSequences : impl::SeparateSequencesBase<SeparateSequences> {
  void runOnOperation() override {
    SymbolTable kernels(getOperation());
    for (auto model : getOperation().getOps<func::FuncOp>())
      if (plan::Signature signature(model); signature.batch)
        SequenceSeparator(model, signature, *signature.batch).run(kernels);
  }
};
} // namespace

} // namespace onnxc
