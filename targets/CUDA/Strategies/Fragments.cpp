#include "targets/CUDA/Strategies/Fragments.h"

#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/Common/Formula.h"

namespace onnxc::cuda {

constexpr int64_t warpGroupRows = 64;

Fragments::Fragments(Kernel &k, const Microkernel &microkernel, int64_t rows,
                     int64_t columns, int64_t warpsDown, int64_t warpsAcross)
    : height(rows / warpsDown / 16), width(columns / warpsAcross / 8),
      sums(height * width * 4,
           arith::ConstantOp::create(
               k, k.getZeroAttr(microkernel.sumType(k.getContext())))),
      k(k), microkernel(microkernel), warpsDown(warpsDown),
      warpsAcross(warpsAcross),
      firstRow(k.thread / warpSize / warpsAcross * 16),
      firstColumn(k.thread / warpSize % warpsAcross * (width * 8)) {}

/// The steps of K in 16 bytes.
static int64_t stepsPerPiece(Kernel &k, const Microkernel &microkernel) {
  return maxAccessBytes / byteWidth(microkernel.elementType(k.getContext()));
}

/// `ldmatrix.x4`: loads 16 rows by two pieces of K as four blocks, each into
/// one register. Eight lanes give the addresses of the lines of a block.
SmallVector<Value> Fragments::loadMatrixX4(const SharedMatrix &matrix, Int row,
                                           Int step, bool rowsFirst) {
  Int line = k.lane % 8, fast = k.lane / 8 % 2, slow = k.lane / 16;
  row = row + (rowsFirst ? fast : slow) * 8;
  step = step + (rowsFirst ? slow : fast) * stepsPerPiece(k, microkernel);
  Ptr from = matrix.isKContiguous ? matrix.at(row + line, step)
                                  : matrix.at(row, step + line);
  auto fourType = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(4, k.getI32Type()));
  Value all = NVVM::LdMatrixOp::create(
      k, fourType, from.address, 4,
      matrix.isKContiguous ? NVVM::MMALayout::row : NVVM::MMALayout::col);
  return llvm::map_to_vector(
      llvm::seq<int64_t>(4), [&](int64_t block) -> Value {
        return LLVM::ExtractValueOp::create(k, all, block);
      });
}

void Fragments::emitMma(int64_t m, int64_t n, ValueRange a, ValueRange b) {
  SmallVector<Value> factors(a);
  llvm::append_range(factors, b);
  k.ptx(formatv("{0} {1}, {2}, {3}, {1};", microkernel.instruction,
                ptxList(0, 4), ptxList(4, a.size()),
                ptxList(4 + a.size(), b.size())),
        factors, {&sum(m, n, 0), 4});
}

/// Two pieces of K, which take one instruction or two. `a` has the registers of
/// each row of fragments.
void Fragments::stepByWarp(ArrayRef<SmallVector<Value>> a,
                           const SharedMatrix &b, int64_t step) {
  size_t pieces = microkernel.kStep / stepsPerPiece(k, microkernel);
  for (int64_t pair = 0; pair < width; pair += 2) {
    SmallVector<Value> columns =
        loadMatrixX4(b, firstColumn + pair * 8, k(step), /*rowsFirst=*/false);
    for (int64_t m = 0; m < height; ++m)
      for (int64_t n = 0; n < 2; ++n)
        for (size_t part = 0; part < 2; part += pieces)
          emitMma(m, pair + n, ArrayRef(a[m]).slice(2 * part, 2 * pieces),
                  ArrayRef(columns).slice(2 * n + part, pieces));
  }
}

/// `a` is a descriptor, or four registers.
void Fragments::stepByWarpGroup(ValueRange a, bool transposesA,
                                const SharedMatrix &b, int64_t step) {
  SmallVector<Value> factors(a);
  factors.push_back(b.descriptorAt(0, step));
  std::string text = formatv("{0} {1}, {2}, ${3}, 1",
                             formatv(microkernel.instruction, 8 * width),
                             ptxList(0, sums.size()),
                             a.size() > 1 ? ptxList(sums.size(), a.size())
                                          : "$" + std::to_string(sums.size()),
                             sums.size() + a.size());
  // Halves also have a sign for each factor, and may be transposed.
  if (microkernel.takesHalves())
    text += formatv(", 1, 1{0}, {1}",
                    a.size() > 1  ? ""
                    : transposesA ? ", 1"
                                  : ", 0",
                    b.isKContiguous ? 0 : 1);
  k.ptx(text + ";", factors, sums);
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
void Fragments::stepByThread(const SharedMatrix &a, const SharedMatrix &b,
                             Int step) {
  Type element = microkernel.elementType(k.getContext());
  auto loadFour = [&](const SharedMatrix &matrix, Int row) {
    return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t d) {
      Formula x(k, k.load(element, matrix.isKContiguous
                                       ? matrix.at(row, step) + d
                                       : matrix.at(row, step + d)));
      return element.isF32() ? x
             : &matrix == &a ? x.to<arith::ExtUIOp>(k.getI32Type())
                             : x.to<arith::ExtSIOp>(k.getI32Type());
    });
  };
  SmallVector<SmallVector<Formula>> rows;
  for (int64_t m = 0; m < height; ++m)
    for (int64_t i : {0, 2})
      rows.push_back(loadFour(a, rowOf(m, i)));
  for (int64_t n = 0; n < width; ++n)
    for (int64_t j : {0, 1}) {
      SmallVector<Formula> column = loadFour(b, columnOf(n, j));
      for (int64_t r = 0; r < 2 * height; ++r)
        for (auto [x, y] : llvm::zip(rows[r], column)) {
          Value &total = sum(r / 2, n, r % 2 * 2 + j);
          total =
              element.isF32() ? k.fma(x, y, total) : x * y + Formula(k, total);
        }
    }
}

void Fragments::multiply(const SharedMatrix &a, const SharedMatrix &b,
                         int64_t steps) {
  if (microkernel.scope == Microkernel::Thread)
    return k.loop(0, steps, 4, sums,
                  [&](Int step) { stepByThread(a, b, step); });
  bool isGroup = microkernel.scope == Microkernel::WarpGroup;
  if (isGroup)
    k.ptx("wgmma.fence.sync.aligned;", {}, sums);
  for (int64_t step = 0; step < steps;
       step += 2 * stepsPerPiece(k, microkernel)) {
    if (isGroup)
      stepByWarpGroup(
          a.descriptorAt(firstRow / warpGroupRows * warpGroupRows, step),
          !a.isKContiguous, b, step);
    else if (microkernel.factors == FactorType::Tf32)
      stepTf32(a, b, k(step));
    else
      stepByWarp(llvm::map_to_vector(llvm::seq(height),
                                     [&](int64_t m) {
                                       return loadMatrixX4(
                                           a, firstRow + m * warpsDown * 16,
                                           k(step),
                                           /*rowsFirst=*/true);
                                     }),
                 b, step);
  }
  if (isGroup)
    k.ptx("wgmma.commit_group.sync.aligned;");
}

/// Two fragments of sums, rounded and paired, are one fragment of a left
/// factor.
void Fragments::multiply(Fragments &a, const SharedMatrix &b) {
  State pairs;
  for (size_t first = 0; first < a.sums.size(); first += 2) {
    Value two =
        vector::FromElementsOp::create(k, VectorType::get(2, k.getF32Type()),
                                       ArrayRef(a.sums).slice(first, 2));
    pairs.push_back(
        LLVM::BitcastOp::create(k, k.getI32Type(),
                                Formula(k, two).to<arith::TruncFOp>(
                                    microkernel.elementType(k.getContext()))));
  }
  bool isGroup = microkernel.scope == Microkernel::WarpGroup;
  if (isGroup) {
    k.ptx("", {}, pairs); // They too must be ready before the fence.
    k.ptx("wgmma.fence.sync.aligned;", {}, sums);
  }
  for (int64_t step = 0; step < 8 * a.width; step += 16) {
    SmallVector<Value> four(ArrayRef(pairs).slice(step / 4, 4));
    isGroup ? stepByWarpGroup(four, /*transposesA=*/false, b, step)
            : stepByWarp(four, b, step);
  }
  if (isGroup)
    k.ptx("wgmma.commit_group.sync.aligned;");
}

void Fragments::finish(int64_t pending) {
  if (microkernel.scope == Microkernel::WarpGroup)
    k.ptx(formatv("wgmma.wait_group.sync.aligned {0};", pending), {}, sums);
}

/// As one store, in which the lanes of a warp have no bank in common.
static void storePair(Kernel &k, ValueRange pair, Ptr to) {
  Value both =
      vector::FromElementsOp::create(k, VectorType::get(2, to.element), pair);
  LLVM::StoreOp::create(k, both, to.address, 2 * byteWidth(to.element));
}

void Fragments::forEachResult(const Span &span,
                              function_ref<void(Int, Int, Value)> body) {
  int64_t rows = warpsDown * 16, columns = warpsAcross * width * 8,
          pitch = columns + 8, perRow = columns / span.width;
  k.releaseShared();
  Ptr buffer = k.allocateShared(sums.front().getType(), rows * pitch);
  k.loop(0, height, 1, [&](Int fragmentRow) {
    k.barrier();
    for (int64_t m = 0; m < height; ++m)
      k.when(equal(fragmentRow, m), [&] {
        for (int64_t n = 0; n < width; ++n)
          for (int64_t i : {0, 2})
            storePair(k, {sum(m, n, i), sum(m, n, i + 1)},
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
