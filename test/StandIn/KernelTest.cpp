// The mistakes that the interpreter must report.
// test/Models/test_foreign_ptx.py tests its results, on kernels that others
// have generated.

#include "test/StandIn/TestGpu.h"

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using Catch::Matchers::ContainsSubstring;

namespace {
/// A kernel that is right with the text between `before` and `after`, and that
/// has this fault without it.
struct Mistake {
  std::string before, missing, after, fault;
};
} // namespace

static std::string readThread(int distance) {
  return "xor.b32 %r0, %own, " + std::to_string(4 * distance) +
         "; ld.shared.u32 %r1, [%r0];";
}

TEST_CASE_METHOD(TestGpu, "each kind of mistake is a fault") {
  static const std::string writeOwn = "st.shared.u32 [%own], %t;",
                           barrier = "bar.sync 0;";
  static const std::string
      copy =
          "cp.async.ca.shared.global [%own], [%at], 4; cp.async.commit_group;",
      fillFactors = R"(
      mad.lo.u32 %r0, %t, 16, %s; st.shared.v4.u32 [%r0], {0, 0, 0, 0};
      bar.sync 0; mov.b64 %d0, 0x0000001000080040;)",
      fence = "wgmma.fence.sync.aligned;", product = R"(
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
          {%r4, %r5, %r6, %r7}, %d0, %d0, 0, 1, 1, 0, 0;
      wgmma.commit_group.sync.aligned;)",
      waitForProduct = "wgmma.wait_group.sync.aligned 0;",
      overwriteFactors = "st.shared.v4.u32 [%r0], {1, 1, 1, 1};";

  // clang-format off
  Mistake mistake = GENERATE(values<Mistake>({
    {writeOwn, barrier, readThread(32), "shared memory"},
    {writeOwn + barrier + readThread(32), barrier, writeOwn, "a race at offset"},
    {writeOwn, "bar.warp.sync -1;", readThread(1), "with a write by warp"},
    {"", writeOwn, readThread(0), "shared memory is read before it is written"},
    {"", "st.global.u32 [%b], 0;", "ld.global.u32 %r0, [%b];", "an allocation is read before it is written"},
    {copy, "cp.async.wait_group 0;", readThread(0), "that nothing has waited for"},
    {copy + "cp.async.wait_group 0;", barrier, readThread(32), "shared memory"},
    {"setp.lt.u32 %p, %t, 5;", "setp.eq.u32 %p, 0, 1;", "@%p ret;" + barrier, "diverge at a barrier"},
    {"setp.lt.u32 %p, %t, 32;", "setp.eq.u32 %p, 0, 1;", "@%p ret;" + barrier, "warp 0 has exited"},
    {"setp.lt.u32 %p, %t, 5;", "setp.eq.u32 %p, 0, 0;",
     "@%p shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", "diverge"},
    {"setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [%s], 1;" + barrier,
     "@%p mbarrier.arrive.shared.b64 _, [%s];",
     "mbarrier.try_wait.parity.shared.b64 %p, [%s], 0;", "wait for what never comes"},
    {fillFactors, fence, product + waitForProduct, "a wgmma.fence must come before"},
    {fillFactors + fence + product, waitForProduct, "mov.b32 %r0, %r4;", "a register of a wgmma"},
    {fillFactors + fence + product, waitForProduct,
     barrier + overwriteFactors + waitForProduct, "while a wgmma read it"},
    {"add.u32 %own, %own, 1540;", "sub.u32 %own, %own, 4;", writeOwn, "out of bounds"},
    {"add.u64 %at, %at, 4;", "sub.u64 %at, %at, 4;", "ld.global.u32 %r0, [%at];", "out of bounds"},
    {"add.u64 %a, %a, 2;", "add.u64 %a, %a, 2;", "ld.global.u32 %r0, [%a];", "not aligned to 4"},
  }));
  // clang-format on
  INFO(mistake.before << " [" << mistake.missing << "] " << mistake.after);
  stand_in_set_device(9, 0, 1 << 30);
  CUdeviceptr given = bufferOf(Ints(128)), unwritten = allocate(4);
  auto outcome = [&](const std::string &body) {
    return run(kernel(body, "", "sm_90a"), {1, 128, 2048}, given, unwritten);
  };
  SUCCEEDS(outcome(mistake.before + mistake.missing + mistake.after));
  unwritten = allocate(4);
  CHECK(outcome(mistake.before + mistake.after) != CUDA_SUCCESS);
  CHECK_THAT(stand_in_last_fault(), ContainsSubstring(mistake.fault));
}

TEST_CASE_METHOD(TestGpu, "blocks race in global memory") {
  CUfunction store = kernel("st.global.u32 [%at], %t;");
  CUdeviceptr buffer = allocate(128);
  SUCCEEDS(run(store, {1}, buffer));
  SUCCEEDS(run(store, {1}, buffer));
  CHECK(run(store, {2}, buffer) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK_THAT(stand_in_last_fault(),
             ContainsSubstring("another block has written"));
}

TEST_CASE_METHOD(TestGpu, "bank conflicts and sectors are counted") {
  stand_in_count_blocks(1);
  // Each second word, of which a bank has two and a sector four.
  SUCCEEDS(run(kernel(R"(mad.lo.u32 %r0, %t, 8, %s; st.shared.u32 [%r0], %t;
                         mad.wide.u32 %d0, %t, 8, %a; st.global.u32 [%d0], %t;)"),
               {7, 32, 256}, allocate(256)));
  std::string counts = stand_in_count_blocks(0);
  CHECK_THAT(counts, ContainsSubstring(R"("bank_conflicts":1,)"));
  CHECK_THAT(counts, ContainsSubstring(R"("sectors":8,)"));
}
