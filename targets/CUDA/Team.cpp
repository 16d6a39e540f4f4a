#include "targets/CUDA/Team.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "targets/Common/Formula.h"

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

Value acrossLanes(Kernel &k, graph::Combiner combiner, Type element,
                  Value value, int64_t count) {
  for (int64_t distance = count / 2; distance > 0; distance /= 2)
    value = emitCombine(k, combiner, element, value,
                        shuffle(k, value, NVVM::ShflKind::bfly, distance));
  return value;
}

Value fromLowerLane(Kernel &k, Value value, int64_t distance) {
  return shuffle(k, value, NVVM::ShflKind::up, distance);
}

Grid Team::each(const Size &tasks, Emitter::Body body) {
  int64_t threads = std::max<int64_t>(size, 128), teams = threads / size;
  Int task = k.block * teams + k.thread / size;
  k.when(task < tasks, [&] { body(task); });
  return {ceilDiv(tasks, teams), threads};
}

/// Each call has shared memory of its own, which spares it a second barrier.
Value Team::across(graph::Combiner combiner, Type element, Value value) {
  value = acrossLanes(k, combiner, element, value, std::min(size, warpSize));
  if (size <= warpSize)
    return value;
  int64_t warps = size / warpSize;
  Formula word = asWord({k, value});
  Ptr partial = k.shared(word.element(), warps);
  k.when(equal(k.lane, 0), [&] { k.store(word, partial + member / warpSize); });
  k.barrier();
  value = fromWord({k, k.load(word.element(), partial + k.lane % warps)},
                   value.getType());
  return acrossLanes(k, combiner, element, value, warps);
}

} // namespace onnxc::cuda
