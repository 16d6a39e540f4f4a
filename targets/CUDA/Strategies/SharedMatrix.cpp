#include "targets/CUDA/Strategies/SharedMatrix.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "targets/Common/Formula.h"

#include <numeric>

namespace onnxc::cuda {

/// All banks together, and the widest swizzle.
constexpr int64_t bankBytes = 128;

bool Factor::isKContiguous(const Kernel &k) const {
  auto isContiguous = [&](int64_t axis) {
    return k.memoryOf(tensor).stride(axis) == 1;
  };
  return decode || llvm::any_of(kAxes, isContiguous) ||
         llvm::none_of(rowAxes, isContiguous);
}

/// No instruction transposes bytes as it reads them.
SharedMatrix::SharedMatrix(Kernel &k, const Microkernel &microkernel,
                           Factor source, int64_t rows, int64_t kSize,
                           int64_t stages)
    : rows(rows), kSize(kSize),
      isKContiguous(microkernel.factors == FactorType::Bytes ||
                    source.isKContiguous(k)),
      isReadByWarpGroups(microkernel.scope == Microkernel::WarpGroup), k(&k),
      factor(std::move(source)),
      start(k.allocateShared(microkernel.elementType(k.getContext()),
                             stages * rows * kSize, sharedAlignment)),
      stripWidth(std::gcd(lineLength(), bankBytes / byteWidth(start.element))) {
  if (isReadByWarpGroups && factor.origin && !factor.decode)
    makeTensorMap();
}

int64_t SharedMatrix::bytes() const {
  return rows * kSize * byteWidth(start.element);
}

SharedMatrix SharedMatrix::stage(const IntOperand &index) const {
  SharedMatrix one = *this;
  one.start = start + (*k)(index) * (rows * kSize);
  return one;
}

/// `wgmma` prescribes the order of the pieces. Other kernels also take two
/// neighbouring pieces from each of four lines, so there the lines differ by
/// two pieces first.
Ptr SharedMatrix::at(const IntOperand &row, const IntOperand &step) const {
  Int line = (*k)(isKContiguous ? row : step),
      along = (*k)(isKContiguous ? step : row);
  int64_t perPiece = maxAccessBytes / byteWidth(start.element),
          pieces = stripWidth / perPiece;
  Int key = line / (bankBytes / maxAccessBytes / pieces) % pieces;
  if (!isReadByWarpGroups)
    key = key % (pieces / 2) * 2 + key / (pieces / 2);
  return start + along / stripWidth * (lines() * stripWidth) +
         line * stripWidth +
         k->wrap(k->make<arith::XOrIOp>(along % stripWidth, key * perPiece));
}

/// Its fields are the start, the distance between strips and that between
/// groups of eight lines, each in pieces, and then the swizzle.
Value SharedMatrix::descriptorAt(const IntOperand &row, int64_t step) const {
  constexpr int64_t widestSwizzle = int64_t{1} << 62;
  Int line = (*k)(isKContiguous ? row : step),
      along = (*k)(isKContiguous ? step : row);
  Ptr first = start + along / stripWidth * (lines() * stripWidth) +
              line * stripWidth + along % stripWidth;
  int64_t acrossStrips =
              isKContiguous ? 1 : lines() * bankBytes / maxAccessBytes,
          acrossGroups = 8 * bankBytes / maxAccessBytes;
  Formula address(*k, k->sharedAddress(first));
  return ((address & 0x3FFFF) >> 4).to<arith::ExtUIOp>(k->getI64Type()) |
         (acrossStrips << 16 | acrossGroups << 32 | widestSwizzle);
}

//===--- Copies by the threads --------------------------------------------===//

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

/// Neighbouring threads write neighbouring bytes of a strip.
void SharedMatrix::fill(Int firstRow, Int firstStep, int64_t threads) const {
  int64_t perPiece = maxAccessBytes / byteWidth(start.element),
          count = perPiece;
  if (factor.decode)
    count = factor.decodedCount;
  else if (!k->canLoadVectors(factor.tensor,
                              isKContiguous ? factor.kAxes : factor.rowAxes,
                              count))
    count = 1;
  int64_t perLine = stripWidth / count, vectors = rows * kSize / count;
  auto copyVector = [&](Int vector) {
    Int line = vector / perLine % lines(),
        offset = vector / (perLine * lines()) * stripWidth +
                 vector % perLine * count;
    Int row = isKContiguous ? line : offset,
        step = isKContiguous ? offset : line;
    auto [point, inBounds] = factor.locate(firstRow + row, firstStep + step);
    if (!factor.decode)
      return copyToShared(*k, k->memoryOf(factor.tensor).at(point), inBounds,
                          at(row, step), count);
    State values(count, k->real(k->getF32Type(), 0));
    k->when(inBounds, values,
            [&] { values = factor.decode(firstRow + row, firstStep + step); });
    for (int64_t i = 0; i < count; ++i)
      k->store(values[i],
               at(row, step + i / perPiece * perPiece) + i % perPiece);
  };
  if (count == 1 || vectors % threads != 0)
    return k->loop(k->thread, vectors, threads, copyVector);
  for (int64_t first = 0; first < vectors; first += threads)
    copyVector(k->thread + first);
}

//===--- Copies by the tensor memory accelerator --------------------------===//

/// One that is zero in some runs, where a dimension broadcasts, is not.
static bool isPositive(const Size &stride) {
  return provedAtMost(
      1, stride.substitute([](const Size::Atom &symbol) -> Size {
        return std::max<int64_t>(static_cast<int64_t>(symbol.bounds.lo), 1);
      }));
}

void SharedMatrix::makeTensorMap() {
  constexpr size_t maxRank = 5;
  const Memory &memory = k->memoryOf(factor.tensor);
  ArrayRef<Size> shape = memory.type.getShape();
  int64_t elementBytes = byteWidth(start.element);
  auto strideOf = [&](ArrayRef<int64_t> axes) {
    return plan::commonStride(shape, memory.layout.getStrides(), axes);
  };
  const Axes &inner = isKContiguous ? factor.kAxes : factor.rowAxes;
  if (memory.base.element != start.element || inner.empty() ||
      strideOf(inner) != 1 || !k->isAligned(factor.tensor, maxAccessBytes))
    return;

  SmallVector<Axes> outer{isKContiguous ? factor.rowAxes : factor.kAxes};
  for (const Run &run : *factor.origin)
    for (int64_t axis : run.axes)
      if (shape[axis] != 1 && memory.stride(axis) != 0)
        outer.push_back({axis});
  Shape extents{product(pick(shape, inner))}, strides;
  for (const Axes &axes : outer) {
    extents.push_back(product(pick(shape, axes)));
    std::optional<Size> stride =
        extents.back() == 1 ? maxAccessBytes : strideOf(axes);
    if (!stride || !isPositive(*stride) || extents.size() > maxRank ||
        !k->isMultiple(*stride, maxAccessBytes / elementBytes))
      return;
    strides.push_back(*stride * elementBytes);
  }
  map = k->addTensorMap(factor.tensor, extents, strides, lines());
  for (const Axes &axes : llvm::drop_begin(outer))
    coordinates.push_back(k->i32(
        k->wrap(k->vector.index(*factor.origin, shape, axes.front()).value)));
}

void SharedMatrix::fillByTensorMap(Int firstRow, Int firstStep,
                                   Ptr barrier) const {
  size_t rank = 2 + coordinates.size();
  for (int64_t first = 0; first < lineLength(); first += stripWidth) {
    SmallVector<Value> operands{
        k->sharedAddress(start + first * lines()), k->sharedAddress(barrier),
        map, k->i32((isKContiguous ? firstStep : firstRow) + first),
        k->i32(isKContiguous ? firstRow : firstStep)};
    operands.append(coordinates);
    k->ptx(formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::"
                   "complete_tx::bytes [$0], [$2, {1}], [$1];",
                   rank, ptxList(3, rank)),
           operands);
  }
}

} // namespace onnxc::cuda
