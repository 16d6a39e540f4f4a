#include "targets/CUDA/ThreadTeam.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "targets/Common/Formula.h"
#include "targets/Common/Math.h"

namespace onnxc::cuda {

/// A scalar of any type as the bits of an i32 or an i64, and back.
static Formula asWord(Formula x) {
  return x.bits().to<arith::ExtUIOp>(
      x.emitter().getIntegerType(std::max(x.width(), 32U)));
}

static Value fromWord(Formula word, Type type) {
  return word
      .to<arith::TruncIOp>(
          word.emitter().getIntegerType(type.getIntOrFloatBitWidth()))
      .to<arith::BitcastOp>(type);
}

static Value shuffle(Kernel &k, Value value, NVVM::ShflKind kind,
                     int64_t distance) {
  auto part = [&](Formula bits) {
    Value moved = NVVM::ShflOp::create(
        k, k.getI32Type(), k.i32(-1), bits.to<arith::TruncIOp>(k.getI32Type()),
        k.i32(distance), k.i32(kind == NVVM::ShflKind::up ? 0 : warpSize - 1),
        kind, UnitAttr());
    return Formula(k, moved).to<arith::ExtUIOp>(bits.element());
  };
  Formula word = asWord({k, value}), low = part(word);
  return fromWord(word.width() == 32 ? low : low | part(word >> 32) << 32,
                  value.getType());
}

/// Combines a scalar over each `count` neighbouring lanes of a warp.
static Value butterflyReduce(Kernel &k, graph::Combiner combiner, Type element,
                             Value value, int64_t count) {
  for (int64_t distance = count / 2; distance > 0; distance /= 2)
    value = emitCombine(k, combiner, element, value,
                        shuffle(k, value, NVVM::ShflKind::bfly, distance));
  return value;
}

Grid ThreadTeam::forEachTask(const Size &tasks, Emitter::Body body) const {
  int64_t blockSize = std::max<int64_t>(threads, 128),
          teams = blockSize / threads;
  Int task = k.block * teams + k.thread / threads;
  k.when(task < tasks, [&] { body(task); });
  return {ceilDiv(tasks, teams), blockSize};
}

void ThreadTeam::forEach(const Size &length, State &state, Body body) const {
  k.loop(rank * span.width, length, threads * span.width, state,
         [&](Int first) { body(span.from(first), span); });
}

/// Within each thread, then each warp, then the block. Each call has shared
/// memory of its own, which spares it a second barrier.
Value ThreadTeam::allReduce(graph::Combiner combiner, Type element,
                            Value value) const {
  value = butterflyReduce(k, combiner, element,
                          span.across(combiner, element, value),
                          std::min(threads, warpSize));
  if (threads <= warpSize)
    return value;
  int64_t warps = threads / warpSize;
  Formula word = asWord({k, value});
  Ptr partial = k.allocateShared(word.element(), warps);
  k.when(equal(k.lane, 0), [&] { k.store(word, partial + rank / warpSize); });
  k.barrier();
  value = fromWord({k, k.load(word.element(), partial + k.lane % warps)},
                   value.getType());
  return butterflyReduce(k, combiner, element, value, warps);
}

Value ThreadTeam::inclusiveScan(graph::Combiner combiner, Type element,
                                Value value) const {
  for (int64_t distance = 1; distance < threads; distance *= 2) {
    Value lower = shuffle(k, value, NVVM::ShflKind::up, distance);
    value = k.select(rank >= distance,
                     emitCombine(k, combiner, element, lower, value), value);
  }
  return value;
}

} // namespace onnxc::cuda
