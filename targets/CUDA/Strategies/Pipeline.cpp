#include "targets/CUDA/Strategies/Pipeline.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace onnxc::cuda {

Pipeline::Pipeline(Kernel &k, SmallVector<Stream> given, Int count,
                   int64_t stages, int64_t threads, int64_t lag)
    : k(k), streams(std::move(given)), count(count), stages(stages),
      threads(threads), ahead(stages - lag) {
  for (const Stream &stream : streams) {
    mappedBytes += stream.matrix->hasTensorMap() ? stream.matrix->bytes() : 0;
    usesThreads |= !stream.matrix->hasTensorMap();
  }
  if (mappedBytes > 0) {
    barriers = k.allocateShared(k.getI64Type(), stages);
    forEachBarrier("mbarrier.init.shared::cta.b64 [$0], 1;");
    k.ptx("fence.proxy.async.shared::cta;");
    k.barrier();
  }
  k.loop(0, ahead, 1, [&](Int index) { fetch(index); });
}

void Pipeline::forEachBarrier(const Twine &instruction) const {
  k.when(equal(k.thread, 0), [&] {
    for (int64_t stage : llvm::seq(stages))
      k.ptx(instruction, k.sharedAddress(barriers + stage));
  });
}

/// Past the last tile it commits an empty group, so that the waits need not
/// change.
void Pipeline::fetch(Int index) const {
  auto copyThose = [&](bool areMapped) {
    for (const Stream &stream : streams) {
      if (stream.matrix->hasTensorMap() != areMapped)
        continue;
      auto [row, step] = stream.rowAndStep(index);
      SharedMatrix tile = stream.matrix->stage(index % stages);
      areMapped ? tile.fillByTensorMap(row, step, barriers + index % stages)
                : tile.fill(row, step, threads);
    }
  };
  if (mappedBytes > 0)
    k.when((index < count) & equal(k.thread, 0), [&] {
      k.ptx("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
            {k.sharedAddress(barriers + index % stages), k.i32(mappedBytes)});
      copyThose(true);
    });
  if (!usesThreads)
    return;
  k.when(index < count, [&] { copyThose(false); });
  if (k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncCommitGroupOp::create(k);
}

/// What threads have written reaches `wgmma` only through a fence.
void Pipeline::waitForThreads(int64_t pending) const {
  if (usesThreads && k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncWaitGroupOp::create(k, static_cast<uint32_t>(pending));
  if (usesThreads && streams.front().matrix->isReadByWarpGroups)
    k.ptx("fence.proxy.async.shared::cta;");
  k.barrier();
}

/// One barrier in a trip both publishes the next tile and frees the last.
void Pipeline::run(State &state, Emitter::Body use) const {
  waitForThreads(ahead - 1);
  k.loop(0, count, 1, state, [&](Int index) {
    if (mappedBytes > 0)
      k.ptx("{ .reg .pred ready; wait${:uid}: "
            "mbarrier.try_wait.parity.shared::cta.b64 ready, [$0], $1; "
            "@!ready bra wait${:uid}; }",
            {k.sharedAddress(barriers + index % stages),
             k.i32(index / stages % 2)});
    use(index);
    waitForThreads(std::max<int64_t>(ahead - 2, 0));
    fetch(index + ahead);
    if (ahead == 1 && count.known() != 1)
      waitForThreads(0);
  });
  if (mappedBytes > 0)
    forEachBarrier("mbarrier.inval.shared::cta.b64 [$0];");
}

} // namespace onnxc::cuda
