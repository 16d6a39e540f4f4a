#include "targets/CPU/Masks.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cpu {

namespace intrinsic = llvm::Intrinsic;

namespace {

/// A masked load or store.
struct Access {
  bool isLoad;
  llvm::Value *address, *mask;
  llvm::Value *data; ///< What is stored, or what a load gives where it is off.
};

/// The instructions that move one register.
struct Move {
  unsigned laneBits, lanes;
  intrinsic::ID load, store;
};

} // namespace

static std::optional<Access> asAccess(llvm::Instruction &instruction) {
  using namespace llvm::PatternMatch;
  Access access{};
  auto address = m_Value(access.address), mask = m_Value(access.mask),
       data = m_Value(access.data);
  access.isLoad =
      match(&instruction, m_MaskedLoad(address, m_Value(), mask, data));
  if (access.isLoad || match(&instruction, m_Intrinsic<intrinsic::masked_store>(
                                               data, address, m_Value(), mask)))
    return access;
  return std::nullopt;
}

/// The widest that divides the vector. AVX has none for bytes and words.
static const Move *moveFor(llvm::Type *vector) {
  static constexpr Move moves[] = {
      {32, 8, intrinsic::x86_avx_maskload_ps_256,
       intrinsic::x86_avx_maskstore_ps_256},
      {32, 4, intrinsic::x86_avx_maskload_ps, intrinsic::x86_avx_maskstore_ps},
      {64, 4, intrinsic::x86_avx_maskload_pd_256,
       intrinsic::x86_avx_maskstore_pd_256},
      {64, 2, intrinsic::x86_avx_maskload_pd, intrinsic::x86_avx_maskstore_pd}};
  for (const Move &move : moves)
    if (vector->getScalarSizeInBits() == move.laneBits &&
        cast<llvm::FixedVectorType>(vector)->getNumElements() % move.lanes == 0)
      return &move;
  return nullptr;
}

static void replace(llvm::Instruction &instruction, const Access &access,
                    const Move &move) {
  llvm::IRBuilder<> b(&instruction);
  auto *type = cast<llvm::FixedVectorType>(access.data->getType());
  llvm::Type *real = move.laneBits == 32 ? b.getFloatTy() : b.getDoubleTy();
  llvm::Value *signs =
      b.CreateSExt(access.mask, llvm::VectorType::getInteger(type));

  llvm::SmallVector<llvm::Value *> loaded;
  for (unsigned lane = 0; lane < type->getNumElements(); lane += move.lanes) {
    auto part = [&](llvm::Value *whole) {
      return b.CreateShuffleVector(
          whole, llvm::createSequentialMask(lane, move.lanes, 0));
    };
    llvm::Value *address = b.CreateConstGEP1_32(real, access.address, lane);
    if (access.isLoad)
      loaded.push_back(b.CreateIntrinsic(move.load, {address, part(signs)}));
    else
      b.CreateIntrinsic(
          move.store,
          {address, part(signs),
           part(b.CreateBitCast(access.data, type->getWithNewType(real)))});
  }
  if (access.isLoad) {
    llvm::Value *result = b.CreateBitCast(
        loaded.size() == 1 ? loaded[0] : llvm::concatenateVectors(b, loaded),
        type);
    bool givesZero = match(access.data, llvm::PatternMatch::m_Zero());
    instruction.replaceAllUsesWith(
        givesZero ? result : b.CreateSelect(access.mask, result, access.data));
  }
  instruction.eraseFromParent();
}

/// If a mask is a constant that has just its first lanes set: their number.
static std::optional<unsigned> leadingLanes(llvm::Value *mask) {
  auto *constant = dyn_cast<llvm::Constant>(mask);
  if (!constant)
    return std::nullopt;
  unsigned count = 0;
  for (unsigned lane : llvm::seq(
           cast<llvm::FixedVectorType>(mask->getType())->getNumElements())) {
    auto *bit = dyn_cast_or_null<llvm::ConstantInt>(
        constant->getAggregateElement(lane));
    if (!bit || (bit->isOne() && count++ != lane))
      return std::nullopt;
  }
  return count;
}

/// Stores the first lanes in pieces whose lengths are powers of two.
static void splitStore(llvm::Instruction &instruction, const Access &access,
                       unsigned count) {
  llvm::IRBuilder<> b(&instruction);
  llvm::Type *element = access.data->getType()->getScalarType();
  for (unsigned done = 0, length = 0; done < count; done += length) {
    length = llvm::bit_floor(count - done);
    b.CreateAlignedStore(
        b.CreateShuffleVector(access.data,
                              llvm::createSequentialMask(done, length, 0)),
        b.CreateConstGEP1_32(element, access.address, done),
        llvm::Align(element->getScalarSizeInBits() / 8));
  }
  instruction.eraseFromParent();
}

void selectMaskedMoves(llvm::Module &module,
                       const llvm::TargetMachine &generator) {
  bool isX86 = generator.getTargetTriple().isX86();
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    const llvm::TargetSubtargetInfo *cpu = generator.getSubtargetImpl(function);
    if (isX86 && cpu->checkFeatures("+avx512f"))
      continue;
    bool hasAvx = isX86 && cpu->checkFeatures("+avx");
    for (llvm::Instruction &instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      std::optional<Access> access = asAccess(instruction);
      if (!access)
        continue;
      if (auto count = leadingLanes(access->mask); count && !access->isLoad)
        splitStore(instruction, *access, *count);
      else if (const Move *move = moveFor(access->data->getType());
               move && hasAvx && !isa<llvm::Constant>(access->mask))
        replace(instruction, *access, *move);
    }
  }
}

} // namespace onnxc::cpu
