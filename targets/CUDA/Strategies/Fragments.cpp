#include "targets/CUDA/Strategies/Fragments.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace onnxc::cuda {

Type factorTypeOf(Operation *op, const Gpu &gpu) {
  Type precision = precisionOf(op);
  return precision && (precision.isF16() || gpu.hasAmpereFeatures())
             ? precision
             : Float32Type::get(op->getContext());
}

Type sharedTypeOf(Type factorType) {
  return isHalf(factorType) ? factorType
                            : Float32Type::get(factorType.getContext());
}

Fragments::Fragments(Kernel &k, Type factorType, int64_t rows, int64_t columns,
                     int64_t warpsDown, int64_t warpsAcross)
    : height(rows / warpsDown / 16), width(columns / warpsAcross / 8),
      sums(height * width * 4, k.real(k.getF32Type(), 0)), k(k),
      factorType(factorType), warpsDown(warpsDown), warpsAcross(warpsAcross),
      firstRow(k.thread / warpSize / warpsAcross * 16),
      firstColumn(k.thread / warpSize % warpsAcross * (width * 8)) {}

/// `ldmatrix.x4`: loads 16 rows by 16 steps of K as four blocks of 8 by 8, each
/// into one register. Eight lanes give the addresses of the lines of a block.
SmallVector<Value> Fragments::loadMatrixX4(const SharedMatrix &matrix, Int row,
                                           Int step, bool rowsFirst) {
  Int line = k.lane % 8, fast = k.lane / 8 % 2 * 8, slow = k.lane / 16 * 8;
  row = row + (rowsFirst ? fast : slow);
  step = step + (rowsFirst ? slow : fast);
  Ptr from = matrix.isKContiguous ? matrix.at(row + line, step)
                                  : matrix.at(row, step + line);
  auto fourType = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(4, k.getI32Type()));
  Value all = NVVM::LdMatrixOp::create(
      k, fourType, from.address, 4,
      matrix.isKContiguous ? NVVM::MMALayout::row : NVVM::MMALayout::col);
  return llvm::map_to_vector(
      llvm::seq<int64_t>(4), [&](int64_t block) -> Value {
        Value pair = LLVM::ExtractValueOp::create(k, all, block);
        return factorType.isF16() ? LLVM::BitcastOp::create(
                                        k, VectorType::get(2, factorType), pair)
                                  : pair;
      });
}

void Fragments::emitMma(int64_t m, int64_t n, ValueRange a, ValueRange b) {
  using NVVM::MMALayout, NVVM::MMATypes;
  MMATypes type = factorType.isF16()    ? MMATypes::f16
                  : factorType.isBF16() ? MMATypes::bf16
                                        : MMATypes::tf32;
  int64_t kSize = std::ssize(b) * (isHalf(factorType) ? 8 : 4);
  MutableArrayRef<Value> accumulators(&sum(m, n, 0), 4);
  auto fourType = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(4, k.getF32Type()));
  Value all = NVVM::MmaOp::create(k, fourType, a, b, ValueRange(accumulators),
                                  {16, 8, kSize}, std::nullopt, std::nullopt,
                                  std::array{type, type},
                                  std::array{MMALayout::row, MMALayout::col});
  for (auto [i, value] : llvm::enumerate(accumulators))
    value = LLVM::ExtractValueOp::create(k, all, static_cast<int64_t>(i));
}

void Fragments::stepHalf(const SharedMatrix &a, const SharedMatrix &b,
                         Int step) {
  SmallVector<SmallVector<Value>> lhsFragments;
  for (int64_t m = 0; m < height; ++m)
    lhsFragments.push_back(loadMatrixX4(a, firstRow + m * warpsDown * 16, step,
                                        /*rowsFirst=*/true));
  // Before Ampere, an `mma` has a K of 8 instead of 16.
  size_t registers = k.gpu.hasAmpereFeatures() ? 2 : 1;
  for (int64_t pair = 0; pair < width; pair += 2) {
    SmallVector<Value> columns =
        loadMatrixX4(b, firstColumn + pair * 8, step, /*rowsFirst=*/false);
    for (int64_t m = 0; m < height; ++m)
      for (int64_t n = 0; n < 2; ++n)
        for (size_t part = 0; part < 2; part += registers)
          emitMma(m, pair + n,
                  ArrayRef(lhsFragments[m]).slice(2 * part, 2 * registers),
                  ArrayRef(columns).slice(2 * n + part, registers));
  }
}

void Fragments::stepTf32(const SharedMatrix &a, const SharedMatrix &b,
                         Int step) {
  auto rounded = [&](const SharedMatrix &matrix, Int row,
                     int64_t half) -> Value {
    Value x =
        k.load(k.getF32Type(), matrix.at(row, step + k.lane % 4 + 4 * half));
    return NVVM::ConvertFloatToTF32Op::create(k, k.getI32Type(), x,
                                              NVVM::FPRoundingMode::RNA);
  };
  SmallVector<Value> lhsFragments;
  for (int64_t m = 0; m < height; ++m)
    for (int64_t block = 0; block < 4; ++block)
      lhsFragments.push_back(rounded(a, rowOf(m, block % 2 * 2), block / 2));
  for (int64_t n = 0; n < width; ++n) {
    Int column = firstColumn + n * 8 + k.lane / 4;
    Value halves[] = {rounded(b, column, 0), rounded(b, column, 1)};
    for (int64_t m = 0; m < height; ++m)
      emitMma(m, n, ArrayRef(lhsFragments).slice(4 * m, 4), halves);
  }
}

/// Four steps of K at once, which LLVM loads as one vector where they are
/// contiguous.
void Fragments::stepF32(const SharedMatrix &a, const SharedMatrix &b,
                        Int step) {
  auto loadFour = [&](const SharedMatrix &matrix, Int row) {
    return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t d) {
      return k.load(k.getF32Type(), matrix.at(row, step + d));
    });
  };
  SmallVector<SmallVector<Value>> rows;
  for (int64_t m = 0; m < height; ++m)
    for (int64_t i : {0, 2})
      rows.push_back(loadFour(a, rowOf(m, i)));
  for (int64_t n = 0; n < width; ++n)
    for (int64_t j : {0, 1}) {
      SmallVector<Value> column = loadFour(b, columnOf(n, j));
      for (int64_t r = 0; r < 2 * height; ++r)
        for (auto [x, y] : llvm::zip(rows[r], column)) {
          Value &total = sum(r / 2, n, r % 2 * 2 + j);
          total = k.fma(x, y, total);
        }
    }
}

void Fragments::multiply(const SharedMatrix &a, const SharedMatrix &b) {
  if (factorType.isF32())
    return k.loop(0, a.kSize, 4, sums, [&](Int step) { stepF32(a, b, step); });
  for (int64_t step = 0; step < a.kSize; step += isHalf(factorType) ? 16 : 8)
    isHalf(factorType) ? stepHalf(a, b, k(step)) : stepTf32(a, b, k(step));
}

void Fragments::forEachResult(const Span &span,
                              function_ref<void(Int, Int, Value)> body) {
  int64_t rows = warpsDown * 16, columns = warpsAcross * width * 8,
          pitch = columns + 8, perRow = columns / span.width;
  k.releaseShared();
  Ptr buffer = k.allocateShared(k.getF32Type(), rows * pitch);
  k.loop(0, height, 1, [&](Int fragmentRow) {
    k.barrier();
    for (int64_t m = 0; m < height; ++m)
      k.when(equal(fragmentRow, m), [&] {
        for (int64_t n = 0; n < width; ++n)
          for (int64_t i = 0; i < 4; ++i)
            k.store(sum(m, n, i),
                    buffer + rowOf(0, i) * pitch + columnOf(n, i));
      });
    k.barrier();
    k.loop(k.thread, rows * perRow, warpsDown * warpsAcross * warpSize,
           [&](Int vector) {
             Int row = vector / perRow, column = vector % perRow * span.width;
             body(fragmentRow * rows + row, column,
                  k.load(span.fill(sums.front()).getType(),
                         buffer + row * pitch + column));
           });
  });
}

} // namespace onnxc::cuda
