#include "targets/CPU/StrengthReduction.h"

#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Scalar/IndVarSimplify.h"
#include "llvm/Transforms/Scalar/LoopStrengthReduce.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace onnxc::cpu {

namespace {

/// Accesses that advance by the same number of bytes in each iteration, and lie
/// constant distances apart.
struct Stream {
  struct Access {
    llvm::Use *address;
    /// In bytes, from the first access.
    int64_t displacement;
  };
  /// The address of the first access in the first iteration.
  const llvm::SCEV *start;
  int64_t stride;
  llvm::SmallVector<Access> accesses = {};
};

class StreamRewriter {
public:
  StreamRewriter(llvm::Loop &loop, llvm::LoopStandardAnalysisResults &results)
      : loop(loop), evolution(results.SE), target(results.TTI),
        expander(evolution, loop.getHeader()->getDataLayout(), "stream") {
    expander.disableCanonicalMode();
  }

  /// Finds the streams. False unless the loop is of the unrolled kind.
  bool analyze();
  void rewrite();

private:
  /// False if the address advances in a way that no stream can.
  bool addAccess(llvm::Use &address);
  bool canAddress(const llvm::Use &address, int64_t displacement,
                  int64_t scale) const;
  /// The stream's address in the current iteration.
  llvm::Value *pointerOf(const Stream &stream);
  llvm::Value *indexedPointerOf(const Stream &stream);
  llvm::Value *expand(const llvm::SCEV *value) {
    return expander.expandCodeFor(value, value->getType(),
                                  loop.getLoopPreheader()->getTerminator());
  }

  llvm::Loop &loop;
  llvm::ScalarEvolution &evolution;
  const llvm::TargetTransformInfo &target;
  llvm::SCEVExpander expander;
  llvm::SmallVector<Stream, 0> streams;
  size_t accessCount = 0;
};

} // namespace

/// The step of a value that grows by a constant in each iteration of `loop`.
static std::optional<int64_t> constantStep(const llvm::SCEV *value,
                                           const llvm::Loop &loop) {
  const auto *recurrence = llvm::dyn_cast<llvm::SCEVAddRecExpr>(value);
  if (!recurrence || recurrence->getLoop() != &loop || !recurrence->isAffine())
    return std::nullopt;
  const auto *step =
      llvm::dyn_cast<llvm::SCEVConstant>(recurrence->getOperand(1));
  return step ? step->getAPInt().trySExtValue() : std::nullopt;
}

static const llvm::SCEV *startOf(const llvm::SCEV *recurrence) {
  return llvm::cast<llvm::SCEVAddRecExpr>(recurrence)->getStart();
}

bool StreamRewriter::canAddress(const llvm::Use &address, int64_t displacement,
                                int64_t scale) const {
  auto *access = llvm::cast<llvm::Instruction>(address.getUser());
  llvm::Type *accessed = access->getAccessType();
  return target.isLegalAddressingMode(accessed ? accessed : address->getType(),
                                      /*BaseGV=*/nullptr, displacement,
                                      /*HasBaseReg=*/true, scale);
}

bool StreamRewriter::addAccess(llvm::Use &address) {
  const llvm::SCEV *value = evolution.getSCEV(address);
  if (!evolution.hasComputableLoopEvolution(value, &loop))
    return true;
  std::optional<int64_t> stride = constantStep(value, loop);
  if (!stride) // Unless the generator has given it a pointer of its own.
    return llvm::any_of(loop.getHeader()->phis(), [&](llvm::PHINode &pointer) {
      return &pointer == llvm::getUnderlyingObject(address, /*MaxLookup=*/0);
    });

  ++accessCount;
  for (Stream &stream : streams) {
    std::optional<llvm::APInt> distance =
        stream.stride == *stride
            ? evolution.computeConstantDifference(startOf(value), stream.start)
            : std::nullopt;
    if (distance && canAddress(address, distance->getSExtValue(), 0)) {
      stream.accesses.push_back({&address, distance->getSExtValue()});
      return true;
    }
  }
  streams.push_back({startOf(value), *stride, {{&address, 0}}});
  return expander.isSafeToExpand(startOf(value));
}

bool StreamRewriter::analyze() {
  // With fewer accesses LLVM's search is quick, and one addition matters. With
  // more streams, their pointers would not stay in registers.
  constexpr size_t leastAccesses = 16, mostStreams = 12;
  if (!loop.isLoopSimplifyForm())
    return false;
  for (llvm::BasicBlock *block : loop.blocks())
    for (llvm::Instruction &instruction : *block)
      for (llvm::Use &operand : instruction.operands())
        if (instruction.mayReadOrWriteMemory() &&
            operand->getType()->isPointerTy() &&
            (!addAccess(operand) || streams.size() > mostStreams))
          return false;
  return accessCount >= leastAccesses;
}

/// `base + scale * counter` costs no addition, if the CPU can address that.
/// Null if it cannot.
llvm::Value *StreamRewriter::indexedPointerOf(const Stream &stream) {
  llvm::Type *indexType =
      evolution.getEffectiveSCEVType(stream.start->getType());
  for (llvm::PHINode &counter : loop.getHeader()->phis()) {
    if (counter.getType() != indexType)
      continue;
    const llvm::SCEV *count = evolution.getSCEV(&counter);
    std::optional<int64_t> step = constantStep(count, loop);
    if (!step || *step <= 0 || stream.stride % *step != 0)
      continue;
    int64_t scale = stream.stride / *step;
    const llvm::SCEV *base = evolution.getMinusSCEV(
        stream.start,
        evolution.getMulExpr(startOf(count),
                             evolution.getConstant(indexType, scale, true)));
    if (!expander.isSafeToExpand(base) ||
        !llvm::all_of(stream.accesses, [&](const Stream::Access &access) {
          return canAddress(*access.address, access.displacement, scale);
        }))
      continue;
    llvm::Value *start = expand(base);
    llvm::IRBuilder<> b(loop.getHeader(),
                        loop.getHeader()->getFirstInsertionPt());
    return b.CreatePtrAdd(
        start,
        b.CreateMul(&counter, llvm::ConstantInt::getSigned(indexType, scale)));
  }
  return nullptr;
}

llvm::Value *StreamRewriter::pointerOf(const Stream &stream) {
  if (llvm::Value *indexed = indexedPointerOf(stream))
    return indexed;
  llvm::Value *start = expand(stream.start);
  llvm::IRBuilder<> b(&loop.getHeader()->front());
  llvm::PHINode *pointer = b.CreatePHI(start->getType(), 2);
  pointer->addIncoming(start, loop.getLoopPreheader());
  b.SetInsertPoint(loop.getLoopLatch()->getTerminator());
  pointer->addIncoming(b.CreatePtrAdd(pointer, b.getInt64(stream.stride)),
                       loop.getLoopLatch());
  return pointer;
}

void StreamRewriter::rewrite() {
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  for (const Stream &stream : streams) {
    llvm::Value *pointer = pointerOf(stream);
    for (auto [address, displacement] : stream.accesses) {
      llvm::IRBuilder<> b(llvm::cast<llvm::Instruction>(address->getUser()));
      replaced.emplace_back(address->get());
      address->set(b.CreatePtrAdd(pointer, b.getInt64(displacement)));
    }
  }
  expander.clear();
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  llvm::DeleteDeadPHIs(loop.getHeader());
}

llvm::PreservedAnalyses
StrengthReduction::run(llvm::Loop &loop, llvm::LoopAnalysisManager &manager,
                       llvm::LoopStandardAnalysisResults &results,
                       llvm::LPMUpdater &updater) {
  if (!loop.isInnermost())
    return llvm::PreservedAnalyses::all();
  if (StreamRewriter rewriter(loop, results); rewriter.analyze()) {
    rewriter.rewrite();
    return llvm::getLoopPassPreservedAnalyses();
  }
  // The first gives the loop an exit test that the second can rewrite.
  llvm::PreservedAnalyses preserved =
      llvm::IndVarSimplifyPass().run(loop, manager, results, updater);
  preserved.intersect(
      llvm::LoopStrengthReducePass().run(loop, manager, results, updater));
  return preserved;
}

} // namespace onnxc::cpu
