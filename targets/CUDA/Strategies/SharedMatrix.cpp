#include "targets/CUDA/Strategies/SharedMatrix.h"

#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace onnxc::cuda {

/// Lines are this many elements longer than they need be, which sends the reads
/// of a warp to different banks.
static int64_t paddingOf(Type element, bool hasDepthInnermost) {
  return hasDepthInnermost ? chunkBytes / byteWidth(element) : 8;
}

bool Factor::hasDepthInnermost(const Kernel &k) const {
  auto isContiguous = [&](int64_t axis) {
    return k.memoryOf(tensor).stride(axis) == 1;
  };
  return decode || llvm::any_of(depthAxes, isContiguous) ||
         llvm::none_of(rowAxes, isContiguous);
}

SharedMatrix::SharedMatrix(Kernel &k, Type element, int64_t rows, int64_t depth,
                           bool hasDepthInnermost, int64_t stages)
    : rows(rows), depth(depth), hasDepthInnermost(hasDepthInnermost), k(&k),
      pitch((hasDepthInnermost ? depth : rows) +
            paddingOf(element, hasDepthInnermost)),
      stageSize(pitch * (hasDepthInnermost ? rows : depth)),
      start(k.shared(element, stages * stageSize)) {}

int64_t SharedMatrix::bytesFor(Type element, int64_t rows, int64_t depth) {
  return byteWidth(element) *
         std::max(rows * (depth + paddingOf(element, true)),
                  depth * (rows + paddingOf(element, false)));
}

SharedMatrix SharedMatrix::stage(const IntOperand &index) const {
  SharedMatrix one = *this;
  one.start = start + (*k)(index)*stageSize;
  return one;
}

Ptr SharedMatrix::at(const IntOperand &row, const IntOperand &step) const {
  return start + (*k)(hasDepthInnermost ? row : step) * pitch +
         (hasDepthInnermost ? step : row);
}

/// Copies `count` elements, or zeros.
static void copyToShared(Kernel &k, Ptr from, Int exists, Ptr to,
                         int64_t count) {
  if (from.element == to.element && count > 1 && k.gpu.hasAmpereFeatures()) {
    Value bytes = k.select(exists, k.i32(chunkBytes), k.i32(0));
    NVVM::CpAsyncOp::create(k, to.address, from.address, chunkBytes,
                            NVVM::LoadCacheModifierKind::CG, bytes);
    return;
  }
  if (from.element == to.element)
    std::tie(from, to) = std::pair(from.raw(), to.raw());
  Span span(k, count);
  State x{
      span.fill(arith::ConstantOp::create(
                    k, k.getZeroAttr(isa<FloatType>(to.element) ? k.getF32Type()
                                                                : to.element))
                    .getResult())};
  k.when(exists, x, [&] { x[0] = k.load(x[0].getType(), from); });
  k.store(x[0], to);
}

void SharedMatrix::fill(const Factor &factor, Int firstRow, Int firstStep,
                        int64_t threads) const {
  int64_t count = chunkBytes / byteWidth(start.element);
  if (factor.decode)
    count = factor.decodedCount;
  else if (!k->liesInChunks(
               factor.tensor,
               hasDepthInnermost ? factor.depthAxes : factor.rowAxes, count))
    count = 1;
  int64_t perLine = (hasDepthInnermost ? depth : rows) / count,
          pieces = rows * depth / count;
  auto copyPiece = [&](Int piece) {
    Int line = piece / perLine, along = piece % perLine * count;
    Int row = hasDepthInnermost ? line : along,
        step = hasDepthInnermost ? along : line;
    auto [point, exists] = factor.locate(firstRow + row, firstStep + step);
    if (!factor.decode)
      return copyToShared(*k, k->memoryOf(factor.tensor).at(point), exists,
                          at(row, step), count);
    State values(count, k->real(k->getF32Type(), 0));
    k->when(exists, values,
            [&] { values = factor.decode(firstRow + row, firstStep + step); });
    for (auto [i, value] : llvm::enumerate(values))
      k->store(value, at(row, step + i));
  };
  if (count == 1 || pieces % threads != 0)
    return k->loop(k->thread, pieces, threads, copyPiece);
  for (int64_t first = 0; first < pieces; first += threads)
    copyPiece(k->thread + first);
}

void commitCopies(Kernel &k) {
  if (k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncCommitGroupOp::create(k);
}

void awaitCopies(Kernel &k, int64_t pending) {
  if (k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncWaitGroupOp::create(k, static_cast<uint32_t>(pending));
  k.barrier();
}

} // namespace onnxc::cuda
