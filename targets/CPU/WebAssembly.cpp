#include "targets/CPU/WebAssembly.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsWebAssembly.h"
#include "llvm/Transforms/Utils/Local.h"

namespace onnxc::cpu {

llvm::PreservedAnalyses
SelectRelaxedSimd::run(llvm::Function &function,
                       llvm::FunctionAnalysisManager &) {
  if (!function.getFnAttribute("target-features")
           .getValueAsString()
           .contains("+relaxed-simd"))
    return llvm::PreservedAnalyses::all();
  bool isRelaxed = false;
  for (llvm::Instruction &instruction : llvm::instructions(function)) {
    auto *call = dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (!call)
      continue;
    llvm::Type *type = call->getType();
    if (call->getIntrinsicID() == llvm::Intrinsic::fmuladd &&
        type->isVectorTy() && type->getPrimitiveSizeInBits() == 128)
      call->setCalledFunction(llvm::Intrinsic::getOrInsertDeclaration(
          function.getParent(), llvm::Intrinsic::wasm_relaxed_madd, type));
    isRelaxed |=
        call->getCalledFunction()->getName().starts_with("llvm.wasm.relaxed");
  }
  if (isRelaxed)
    function.setName(function.getName() + relaxedSuffix);
  return llvm::PreservedAnalyses::none();
}

namespace {
/// Loads and stores of one block, by their distances in bytes from the first.
struct Neighbours {
  const llvm::SCEV *first;
  SmallVector<std::pair<llvm::Use *, int64_t>> accesses;
};
} // namespace

static std::vector<Neighbours>
findNeighbours(llvm::BasicBlock &block, llvm::ScalarEvolution &evolution) {
  constexpr size_t mostCompared = 32; // This keeps the time linear.
  std::vector<Neighbours> groups;
  for (llvm::Instruction &access : block) {
    if (!isa<llvm::LoadInst, llvm::StoreInst>(access))
      continue;
    llvm::Use &address = access.getOperandUse(isa<llvm::StoreInst>(access));
    const llvm::SCEV *value = evolution.getSCEV(address);
    auto joins = [&](Neighbours &group) {
      auto distance = evolution.computeConstantDifference(value, group.first);
      if (distance)
        group.accesses.emplace_back(&address, distance->getSExtValue());
      return distance.has_value();
    };
    if (llvm::none_of(MutableArrayRef(groups).take_back(mostCompared), joins))
      groups.push_back({value, {{&address, 0}}});
  }
  return groups;
}

/// The runtime's own addresses are known to be in bounds.
static bool isFolded(const Neighbours &group) {
  auto *last = dyn_cast<llvm::GEPOperator>(*group.accesses.back().first);
  return last && last->isInBounds();
}

static void addressFromLowest(const Neighbours &group,
                              SmallVectorImpl<llvm::WeakTrackingVH> &replaced) {
  llvm::Use *first = group.accesses.front().first;
  int64_t least = *llvm::min_element(llvm::make_second_range(group.accesses));
  llvm::IRBuilder<> b(cast<llvm::Instruction>(first->getUser()));
  llvm::Value *lowest =
      least == 0 ? first->get() : b.CreatePtrAdd(*first, b.getInt32(least));
  // Otherwise LLVM would add up the constants again, and forget the proof.
  if (isa<llvm::GetElementPtrInst>(lowest))
    lowest = b.CreateCall(
        llvm::InlineAsm::get(
            llvm::FunctionType::get(b.getPtrTy(), b.getPtrTy(), false), "",
            "=r,0", /*hasSideEffects=*/false),
        lowest);
  for (auto [address, distance] : group.accesses) {
    replaced.emplace_back(address->get());
    address->set(b.CreatePtrAdd(lowest, b.getInt32(distance - least), "",
                                llvm::GEPNoWrapFlags::noUnsignedWrap()));
  }
}

llvm::PreservedAnalyses
FoldOffsets::run(llvm::Function &function,
                 llvm::FunctionAnalysisManager &manager) {
  auto &evolution = manager.getResult<llvm::ScalarEvolutionAnalysis>(function);
  SmallVector<llvm::WeakTrackingVH> replaced;
  for (llvm::BasicBlock &block : function)
    for (const Neighbours &group : findNeighbours(block, evolution))
      if (group.accesses.size() > 1 && !isFolded(group))
        addressFromLowest(group, replaced);
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  return llvm::PreservedAnalyses::none();
}

} // namespace onnxc::cpu
