#include "targets/CPU/Strategies/Tile.h"

#include "lib/Support/ElementType.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

/// On a core that starts two FMAs and two loads a cycle, takes four for an FMA,
/// and gets 24 bytes a cycle of the panel.
double Tile::stepCycles(int64_t rows, int64_t vectors, const Machine &machine) {
  if (rows == 0 || vectors == 0)
    return 0;
  auto r = static_cast<double>(rows), v = static_cast<double>(vectors);
  double streaming =
      v * static_cast<double>(machine.lanes * sizeof(float)) / 24;
  // The bounds do not overlap perfectly, which settles ties for fewer loads.
  return std::max({r * v / 2, (r + v) / 2, 4.0, streaming}) +
         (r + streaming) / 16;
}

SmallVector<std::pair<int64_t, int64_t>> Tile::shapes(const Machine &machine,
                                                      int64_t maxRows) {
  SmallVector<std::pair<int64_t, int64_t>> all;
  for (int64_t rows = 1; rows <= maxRows; ++rows)
    for (int64_t vectors = 1; vectors <= machine.panelVectors &&
                              (rows + 1) * vectors < machine.registers;
         ++vectors)
      all.emplace_back(rows, vectors);
  return all;
}

Tile::Tile(Kernel &k, int64_t height, ArrayRef<Span> vectors)
    : k(k), height(height), vectors(vectors),
      sums(height * vectors.size(),
           k.vector.spread(k.real(k.getF32Type(), 0))) {}

void prefetchLine(Kernel &k, Ptr address, bool isUrgent) {
  LLVM::Prefetch::create(k, address.address, /*rw=*/0,
                         /*hint=*/isUrgent ? 3 : 2, /*cache=*/1);
}

void Tile::prefetch(Ptr from, const Size &bytesPerStep, bool isSparse) {
  sums.push_back(from.address);
  prefetchStep = bytesPerStep;
  prefetchLines =
      isSparse ? 1
               : llvm::divideCeilSigned(bytesPerStep.asStatic().value_or(1),
                                        cacheLine);
}

void Tile::lookAhead(Ptr line, const Size &stepStride) {
  if (prefetchLines > 0) {
    Ptr next = k.pointer(sums.back(), k.getI8Type());
    for (int64_t i = 0; i < prefetchLines; ++i)
      prefetchLine(k, next + i * cacheLine);
    sums.back() = (next + prefetchStep).address;
  }
  constexpr int64_t stepsAhead = 4;
  for (int64_t column = 0;
       readsAhead && column < vectorCount() * k.vector.width;
       column += cacheLine / byteWidth(line.element))
    prefetchLine(k, line + stepStride * stepsAhead + column, /*isUrgent=*/true);
}

/// If the products lower the bytes of the rows, a further row of zeros finds
/// out what that takes from each sum.
void Tile::takeBytes(const ByteProducts &products) {
  bytes = &products;
  sums.assign((height + (products.lowering != 0)) * vectors.size(),
              k.vector.spread(k.integer(k.getI32Type(), 0)));
}

Value Tile::result(int64_t r, size_t vector) {
  return bytes && bytes->lowering != 0
             ? k.make<arith::SubIOp>(sum(r, vector), sum(height, vector))
             : sum(r, vector);
}

/// So many bytes as the low ones of an i32.
static Value loadWord(Kernel &k, Ptr from, const Size &stride, int64_t count) {
  auto part = [&](Ptr at, int64_t length) {
    return Formula(k, k.load(k.getIntegerType(8 * length), at))
        .to<arith::ExtUIOp>(k.getI32Type());
  };
  if (stride == 1 || count == 1)
    return part(from, count);
  Formula word = part(from, 1);
  for (int64_t i = 1; i < count; ++i)
    word = word | part(from + stride * i, 1) << 8 * i;
  return word;
}

void Tile::accumulateBytes(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                           const Size &panelStride, int64_t depth) {
  constexpr int64_t group = ByteProducts::perLane;
  Ptr words = k.pointer(panel.address, k.getI32Type());
  auto addStep = [&](Int step, int64_t count) {
    Ptr line = words + step * panelStride;
    SmallVector<ByteProducts::Bytes> b;
    for (int64_t v = 0; v < vectorCount(); ++v)
      b.push_back(bytes->signedIn(k.vector.load(line + v * k.vector.width)));
    lookAhead(line, panelStride);
    for (int64_t r = 0; r < height + (bytes->lowering != 0); ++r) {
      ByteProducts::Bytes a = bytes->unsignedIn(k.vector.spread(
          r < height ? loadWord(k, rows[r] + step * (rowStride * group),
                                rowStride, count)
                     : k.integer(k.getI32Type(), 0)));
      for (auto [v, weights] : llvm::enumerate(b)) {
        ByteProducts::Sum total{sum(r, v)};
        bytes->add(total, a, weights);
        sum(r, v) = bytes->finish(total);
      }
    }
  };
  k.loop(0, depth / group, 1, sums, [&](Int step) { addStep(step, group); });
  if (depth % group != 0)
    addStep(k(depth / group), depth % group);
}

void Tile::accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                      const Size &panelStride, const Size &depth) {
  if (bytes)
    return accumulateBytes(rows, rowStride, panel, panelStride,
                           depth.constantTerm());
  k.unrolled(depth, /*factor=*/4, sums, [&](Int step) {
    Ptr line = panel + step * panelStride;
    SmallVector<Value> a(rows.size()), b(vectors.size());
    auto multiply = [&](size_t r, size_t v) {
      if (!b[v])
        b[v] = vectors[v].load(line + v * vectors[v].width);
      if (!a[r])
        a[r] =
            k.vector.spread(k.load(k.getF32Type(), rows[r] + step * rowStride));
      sum(r, v) = k.fma(a[r], b[v], sum(r, v));
    };
    lookAhead(line, panelStride);
    // The factors of the shorter side stay in registers.
    for (size_t i = 0; i < a.size() * b.size(); ++i)
      if (a.size() < b.size())
        multiply(i % a.size(), i / a.size());
      else
        multiply(i / b.size(), i % b.size());
  });
}

void Tile::loop(const IntOperand &from, const IntOperand &to, State &others,
                Emitter::Body body) {
  auto joined = [&] {
    return llvm::to_vector_of<Value>(llvm::concat<Value>(sums, others));
  };
  State all = joined();
  auto split = [&] {
    llvm::copy(ArrayRef(all).take_front(sums.size()), sums.begin());
    llvm::copy(ArrayRef(all).take_back(others.size()), others.begin());
  };
  k.loop(from, to, 1, all, [&](Int i) {
    split();
    body(i);
    all = joined();
  });
  split();
}

void Tile::load(Ptr from, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (size_t v = 0; v < vectors.size(); ++v)
      sum(r, v) = k.vector.load(from + (r * pitch + v * k.vector.width));
}

void Tile::store(Ptr to, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (size_t v = 0; v < vectors.size(); ++v)
      k.vector.store(sum(r, v), to + (r * pitch + v * k.vector.width));
}

} // namespace onnxc::cpu
