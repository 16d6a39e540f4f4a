#include "targets/CUDA/Strategies/SharedMatrix.h"

#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace onnxc::cuda {

/// The elements of padding after each line, which avoid bank conflicts.
static int64_t paddingOf(Type element, bool isKContiguous) {
  return isKContiguous ? maxAccessBytes / byteWidth(element) : 8;
}

bool Factor::isKContiguous(const Kernel &k) const {
  auto isContiguous = [&](int64_t axis) {
    return k.memoryOf(tensor).stride(axis) == 1;
  };
  return decode || llvm::any_of(kAxes, isContiguous) ||
         llvm::none_of(rowAxes, isContiguous);
}

SharedMatrix::SharedMatrix(Kernel &k, Type element, int64_t rows, int64_t kSize,
                           bool isKContiguous, int64_t stages)
    : rows(rows), kSize(kSize), isKContiguous(isKContiguous), k(&k),
      pitch((isKContiguous ? kSize : rows) + paddingOf(element, isKContiguous)),
      stageSize(pitch * (isKContiguous ? rows : kSize)),
      start(k.allocateShared(element, stages * stageSize)) {}

int64_t SharedMatrix::bytesFor(Type element, int64_t rows, int64_t kSize) {
  return byteWidth(element) *
         std::max(rows * (kSize + paddingOf(element, true)),
                  kSize * (rows + paddingOf(element, false)));
}

SharedMatrix SharedMatrix::stage(const IntOperand &index) const {
  SharedMatrix one = *this;
  one.start = start + (*k)(index)*stageSize;
  return one;
}

Ptr SharedMatrix::at(const IntOperand &row, const IntOperand &step) const {
  return start + (*k)(isKContiguous ? row : step) * pitch +
         (isKContiguous ? step : row);
}

/// Copies `count` elements, or zeros.
static void copyToShared(Kernel &k, Ptr from, Int inBounds, Ptr to,
                         int64_t count) {
  if (from.element == to.element && count > 1 && k.gpu.hasAmpereFeatures()) {
    Value bytes = k.select(inBounds, k.i32(maxAccessBytes), k.i32(0));
    NVVM::CpAsyncOp::create(k, to.address, from.address, maxAccessBytes,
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
  k.when(inBounds, x, [&] { x[0] = k.load(x[0].getType(), from); });
  k.store(x[0], to);
}

void SharedMatrix::fill(const Factor &factor, Int firstRow, Int firstStep,
                        int64_t threads) const {
  int64_t count = maxAccessBytes / byteWidth(start.element);
  if (factor.decode)
    count = factor.decodedCount;
  else if (!k->canLoadVectors(factor.tensor,
                              isKContiguous ? factor.kAxes : factor.rowAxes,
                              count))
    count = 1;
  int64_t vectorsPerLine = (isKContiguous ? kSize : rows) / count,
          vectors = rows * kSize / count;
  auto copyVector = [&](Int vector) {
    Int line = vector / vectorsPerLine,
        offset = vector % vectorsPerLine * count;
    Int row = isKContiguous ? line : offset,
        step = isKContiguous ? offset : line;
    auto [point, inBounds] = factor.locate(firstRow + row, firstStep + step);
    if (!factor.decode)
      return copyToShared(*k, k->memoryOf(factor.tensor).at(point), inBounds,
                          at(row, step), count);
    State values(count, k->real(k->getF32Type(), 0));
    k->when(inBounds, values,
            [&] { values = factor.decode(firstRow + row, firstStep + step); });
    for (auto [i, value] : llvm::enumerate(values))
      k->store(value, at(row, step + i));
  };
  if (count == 1 || vectors % threads != 0)
    return k->loop(k->thread, vectors, threads, copyVector);
  for (int64_t first = 0; first < vectors; first += threads)
    copyVector(k->thread + first);
}

void commitCopies(Kernel &k) {
  if (k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncCommitGroupOp::create(k);
}

void waitForCopies(Kernel &k, int64_t pending) {
  if (k.gpu.hasAmpereFeatures())
    NVVM::CpAsyncWaitGroupOp::create(k, static_cast<uint32_t>(pending));
  k.barrier();
}

} // namespace onnxc::cuda
