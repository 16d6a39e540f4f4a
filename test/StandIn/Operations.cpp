#include "test/StandIn/Operations.h"

#include "test/StandIn/Failure.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <span>

namespace onnxc::standin {

static uint64_t addressOperand(const Thread &thread, unsigned word) {
  return thread.operands[word] | uint64_t(thread.operands[word + 1]) << 32;
}

// Arithmetic

static float flushDenormal(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

static float powerOfTwo(float x) { return std::exp2(x); }
static float reciprocal(float x) { return 1 / x; }
static float reciprocalRoot(float x) { return 1 / std::sqrt(x); }

template <float function(float)>
static float flushing(float x) {
  return flushDenormal(function(flushDenormal(x)));
}

template <float function(float)>
static void unary(Thread &thread) {
  thread.results[0] = std::bit_cast<uint32_t>(
      function(std::bit_cast<float>(thread.operands[0])));
}

constexpr uint32_t tf32Bits = 0xFFFFE000;

/// To nearest, with ties away from zero.
static void roundToTf32(Thread &thread) {
  uint32_t bits = thread.operands[0];
  bool isNaN = std::isnan(std::bit_cast<float>(bits));
  thread.results[0] = (isNaN ? 0x7FFFFFFF : bits + 0x1000) & tf32Bits;
}

// Barriers, shuffles and votes

static void onlyMeet(Thread &) {}

static bool isMember(const Thread &lane, uint32_t mask) {
  return lane.state != Thread::State::Absent && (mask >> lane.laneid & 1);
}

enum class Shuffle { Up, Down, Butterfly, Index };

/// The operands are the mask, the value, and PTX's `b` and `c`.
static int sourceLane(Shuffle mode, const Thread &thread) {
  int lane = thread.laneid, b = thread.operands[2] & 31;
  int clamp = thread.operands[3] & 31, segment = thread.operands[3] >> 8 & 31;
  int first = lane & segment, bound = first | (clamp & ~segment);
  if (mode == Shuffle::Up)
    return lane - b >= bound ? lane - b : lane;
  int source = mode == Shuffle::Down        ? lane + b
               : mode == Shuffle::Butterfly ? lane ^ b
                                            : first | (b & ~segment);
  return source <= bound ? source : lane;
}

template <Shuffle mode>
static void shuffleLanes(Thread &thread) {
  Thread *warp = warpOf(thread);
  uint32_t mask = thread.operands[0];
  for (Thread &lane : std::span(warp, warpSize)) {
    if (!isMember(lane, mask))
      continue;
    const Thread &source = warp[sourceLane(mode, lane)];
    lane.results[0] = isMember(source, mask) ? source.operands[1] : ~0U;
  }
}

enum class Vote { Any, All, Ballot };

template <Vote mode>
static void vote(Thread &thread) {
  std::span warp(warpOf(thread), warpSize);
  uint32_t mask = thread.operands[0], ayes = 0, noes = 0;
  for (Thread &lane : warp)
    if (isMember(lane, mask))
      (lane.operands[1] ? ayes : noes) |= 1U << lane.laneid;
  for (Thread &lane : warp)
    if (isMember(lane, mask))
      lane.results[0] = mode == Vote::Any   ? ayes != 0
                        : mode == Vote::All ? noes == 0
                                            : ayes;
}

// Matrices

/// Lanes 8m to 8m + 7 point to the rows of matrix m, which has 8 by 8 elements
/// of 16 bits. Lane 4g + t gets, in register m, columns 2t and 2t + 1 of row g
/// of that matrix or of its transpose.
template <unsigned count, bool transposed>
static void loadMatrices(Thread &thread) {
  Thread *warp = warpOf(thread);
  // Up to sm_75, the addresses that are not used must be valid too.
  unsigned numRows = thread.device->capability <= 75 ? warpSize : 8 * count;
  uint16_t rows[warpSize][8];
  for (unsigned row = 0; row < numRows; ++row) {
    uint64_t address = addressOperand(warp[row], 0);
    const char *bytes =
        thread.device->memory.resolve("ldmatrix", address, 16, 16);
    if (Memory::slotOf(address) != Memory::sharedSlot)
      fail(CUDA_ERROR_INVALID_ADDRESS_SPACE,
           "ldmatrix at {0:x}, not in shared memory", address);
    std::memcpy(rows[row], bytes, 16);
  }
  for (unsigned lane = 0; lane < warpSize; ++lane)
    for (unsigned m = 0; m < count; ++m) {
      auto at = [&](unsigned row, unsigned column) -> uint32_t {
        return transposed ? rows[8 * m + column][row]
                          : rows[8 * m + row][column];
      };
      unsigned g = lane / 4, t = lane % 4;
      warp[lane].results[m] = at(g, 2 * t) | at(g, 2 * t + 1) << 16;
    }
}

namespace {

/// The formats of mma's operands. Sums of integers wrap.
struct F16 {
  _Float16 bits;
  float widen() const { return bits; }
};
struct BF16 {
  uint16_t bits;
  float widen() const { return std::bit_cast<float>(uint32_t(bits) << 16); }
};
struct TF32 {
  uint32_t bits;
  float widen() const { return std::bit_cast<float>(bits & tf32Bits); }
};
struct S8 {
  int8_t bits;
  uint32_t widen() const { return bits; }
};
struct U8 {
  uint8_t bits;
  uint32_t widen() const { return bits; }
};

} // namespace

/// D = A B + C, where A is 16 by `depth` and B is `depth` by 8. The operands
/// are the registers of A, B and C. If a register packs e elements of A or B,
/// lowest bits first, then element i of register r of lane 4g + t is
///
///   A[g + 8 (r % 2)][4e (r / 2) + e t + i]
///   B[4e r + e t + i][g]
///   C[g + 8 (r / 2)][2t + r % 2], and D likewise.
template <unsigned depth, typename A, typename B = A>
static void multiplyMatrices(Thread &thread) {
  using Sum = decltype(A().widen());
  constexpr unsigned e = 4 / sizeof(A);
  constexpr unsigned numB = depth / (4 * e), numA = 2 * numB;
  Thread *warp = warpOf(thread);

  A packedA[16][depth];
  B packedB[8][depth]; // Transposed.
  Sum a[16][depth], b[depth][8], c[16][8];
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    unsigned g = lane / 4, t = lane % 4;
    const uint32_t *word = warp[lane].operands;
    for (unsigned r = 0; r < numA; ++r)
      std::memcpy(&packedA[g + 8 * (r % 2)][4 * e * (r / 2) + e * t], word++,
                  4);
    for (unsigned r = 0; r < numB; ++r)
      std::memcpy(&packedB[g][4 * e * r + e * t], word++, 4);
    for (unsigned r = 0; r < 4; ++r)
      std::memcpy(&c[g + 8 * (r / 2)][2 * t + r % 2], word++, 4);
  }
  for (unsigned m = 0; m < 16; ++m)
    for (unsigned k = 0; k < depth; ++k)
      a[m][k] = packedA[m][k].widen();
  for (unsigned k = 0; k < depth; ++k)
    for (unsigned n = 0; n < 8; ++n)
      b[k][n] = packedB[n][k].widen();

  for (unsigned k = 0; k < depth; ++k)
    for (unsigned m = 0; m < 16; ++m)
      for (unsigned n = 0; n < 8; ++n)
        c[m][n] += a[m][k] * b[k][n];

  for (unsigned lane = 0; lane < warpSize; ++lane)
    for (unsigned r = 0; r < 4; ++r) {
      unsigned g = lane / 4, t = lane % 4;
      warp[lane].results[r] =
          std::bit_cast<uint32_t>(c[g + 8 * (r / 2)][2 * t + r % 2]);
    }
}

// Asynchronous copies, which land as late as they may

template <uint32_t size, bool hasSourceSize>
static void startCopy(Thread &thread) {
  const Memory &memory = thread.device->memory;
  uint32_t sourceSize = hasSourceSize ? thread.operands[4] : size;
  if (sourceSize > size)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "cp.async of {0} bytes has a source of {1}", size, sourceSize);
  char *to =
      memory.resolve("cp.async's store", addressOperand(thread, 0), size, size);
  const char *from = nullptr;
  if (sourceSize)
    from = memory.resolve("cp.async's load", addressOperand(thread, 2),
                          sourceSize, size);
  std::memset(to, poisonByte, size);
  thread.copies.push_back({to, from, size, sourceSize, thread.committedGroups});
}

static void commitCopies(Thread &thread) { ++thread.committedGroups; }

/// Lands all committed groups but the latest `numLeft`.
static void landCopies(Thread &thread, uint32_t numLeft) {
  auto copy = thread.copies.begin(), end = thread.copies.end();
  for (; copy != end && copy->group + numLeft < thread.committedGroups;
       ++copy) {
    std::copy_n(copy->from, copy->sourceSize, copy->to);
    std::fill(copy->to + copy->sourceSize, copy->to + copy->size, 0);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

static void awaitGroups(Thread &thread) {
  landCopies(thread, thread.operands[0]);
}

static void awaitAllCopies(Thread &thread) {
  commitCopies(thread);
  landCopies(thread, 0);
}

const Operation *findOperation(llvm::Intrinsic::ID intrinsic) {
  using namespace llvm::Intrinsic;
  using enum Scope;
  using enum Shuffle;
  // clang-format off
  static constexpr Operation operations[] = {
      {nvvm_ex2_approx_f,       Thread, unary<powerOfTwo>},
      {nvvm_ex2_approx_ftz_f,   Thread, unary<flushing<powerOfTwo>>},
      {nvvm_rcp_approx_ftz_f,   Thread, unary<flushing<reciprocal>>},
      {nvvm_rsqrt_approx_f,     Thread, unary<reciprocalRoot>},
      {nvvm_rsqrt_approx_ftz_f, Thread, unary<flushing<reciprocalRoot>>},
      {nvvm_f2tf32_rna,         Thread, roundToTf32},

      {nvvm_barrier_cta_sync_aligned_all, Block, onlyMeet},
      {nvvm_bar_warp_sync,      Members, onlyMeet},
      {nvvm_shfl_sync_up_i32,   Members, shuffleLanes<Up>},
      {nvvm_shfl_sync_up_f32,   Members, shuffleLanes<Up>},
      {nvvm_shfl_sync_down_i32, Members, shuffleLanes<Down>},
      {nvvm_shfl_sync_down_f32, Members, shuffleLanes<Down>},
      {nvvm_shfl_sync_bfly_i32, Members, shuffleLanes<Butterfly>},
      {nvvm_shfl_sync_bfly_f32, Members, shuffleLanes<Butterfly>},
      {nvvm_shfl_sync_idx_i32,  Members, shuffleLanes<Index>},
      {nvvm_shfl_sync_idx_f32,  Members, shuffleLanes<Index>},
      {nvvm_vote_any_sync,      Members, vote<Vote::Any>},
      {nvvm_vote_all_sync,      Members, vote<Vote::All>},
      {nvvm_vote_ballot_sync,   Members, vote<Vote::Ballot>},

      {nvvm_ldmatrix_sync_aligned_m8n8_x1_b16,       Warp, loadMatrices<1, false>},
      {nvvm_ldmatrix_sync_aligned_m8n8_x2_b16,       Warp, loadMatrices<2, false>},
      {nvvm_ldmatrix_sync_aligned_m8n8_x4_b16,       Warp, loadMatrices<4, false>},
      {nvvm_ldmatrix_sync_aligned_m8n8_x1_trans_b16, Warp, loadMatrices<1, true>},
      {nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16, Warp, loadMatrices<2, true>},
      {nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16, Warp, loadMatrices<4, true>},

      {nvvm_mma_m16n8k8_row_col_f32_f32,  Warp, multiplyMatrices<8, F16>},
      {nvvm_mma_m16n8k16_row_col_f32_f32, Warp, multiplyMatrices<16, F16>},
      {nvvm_mma_m16n8k8_row_col_bf16,     Warp, multiplyMatrices<8, BF16>},
      {nvvm_mma_m16n8k16_row_col_bf16,    Warp, multiplyMatrices<16, BF16>},
      {nvvm_mma_m16n8k8_row_col_tf32,     Warp, multiplyMatrices<8, TF32>},
      {nvvm_mma_m16n8k32_row_col_s8,      Warp, multiplyMatrices<32, S8>},
      {nvvm_mma_m16n8k32_row_col_u8,      Warp, multiplyMatrices<32, U8>},
      {nvvm_mma_m16n8k32_row_col_s8_u8,   Warp, multiplyMatrices<32, S8, U8>},
      {nvvm_mma_m16n8k32_row_col_u8_s8,   Warp, multiplyMatrices<32, U8, S8>},

      {nvvm_cp_async_ca_shared_global_4,    Thread, startCopy<4, false>},
      {nvvm_cp_async_ca_shared_global_8,    Thread, startCopy<8, false>},
      {nvvm_cp_async_ca_shared_global_16,   Thread, startCopy<16, false>},
      {nvvm_cp_async_cg_shared_global_16,   Thread, startCopy<16, false>},
      {nvvm_cp_async_ca_shared_global_4_s,  Thread, startCopy<4, true>},
      {nvvm_cp_async_ca_shared_global_8_s,  Thread, startCopy<8, true>},
      {nvvm_cp_async_ca_shared_global_16_s, Thread, startCopy<16, true>},
      {nvvm_cp_async_cg_shared_global_16_s, Thread, startCopy<16, true>},
      {nvvm_cp_async_commit_group,          Thread, commitCopies},
      {nvvm_cp_async_wait_group,            Thread, awaitGroups},
      {nvvm_cp_async_wait_all,              Thread, awaitAllCopies},
  };
  // clang-format on
  for (const Operation &operation : operations)
    if (operation.intrinsic == intrinsic)
      return &operation;
  return nullptr;
}

} // namespace onnxc::standin
