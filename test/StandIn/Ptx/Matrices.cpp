// The instructions of tensor cores. Lane `4 g + t` of a warp holds parts of the
// rows g and g + 8 of a matrix, from the `t`th word of each four along a row.

#include "test/StandIn/Ptx/Decoder.h"
#include "test/StandIn/Ptx/Numbers.h"
#include "test/StandIn/Ptx/TensorMap.h"

#include <cstring>

namespace onnxc::standin {

using Registers = SmallVector<Register>;

/// Eight lanes give the addresses of the rows of each matrix of 8 by 8.
static Action loadMatrices(Decoder &d) {
  d.ignore({"sync", "aligned", "m8n8", "x1", "x2", "x4", "b16"});
  d.synchronizesWarp();
  return [isTransposed = d.take("trans"), space = d.takeSpace(),
          to = d.values(0), address = d.address(1)](Warp &warp, Mask) {
    std::array<std::array<uint16_t, 8>, warpSize> rows;
    Lanes addresses{};
    for (unsigned lane = 0; lane < 8 * to.size(); ++lane) {
      addresses[lane] = address.of(warp, lane);
      std::memcpy(&rows[lane],
                  warp.read(space, Stamp::allLanes, addresses[lane], 16), 16);
    }
    warp.count(space, addresses, ~Mask() >> (warpSize - 8 * to.size()), 16);
    for (auto [matrix, target] : llvm::enumerate(to))
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        auto at = [&](unsigned column) -> uint32_t {
          return isTransposed ? rows[8 * matrix + column][lane / 4]
                              : rows[8 * matrix + lane / 4][column];
        };
        warp[target][lane] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
      }
    return Flow::Next;
  };
}

namespace {

/// Some rows by K, with the rows of one step along K side by side. Floats hold
/// bytes, and a warp's sums of their products, exactly.
struct Factor {
  Factor(Type type, size_t rows, size_t depth)
      : type(type), rows(rows), depth(depth), values(rows * depth) {}

  void set(size_t row, size_t step, uint64_t bits) {
    values[step * rows + row] =
        type.isFloat()
            ? singleOf(bits, type)
            : static_cast<float>(static_cast<int64_t>(type.extend(bits)));
  }
  void readRegisters(const Warp &warp, const Registers &registers);
  void readShared(Warp &warp, uint64_t descriptor, size_t firstRow,
                  bool isTransposed);

  Type type;
  size_t rows, depth;
  SmallVector<float, 512> values;
};

/// The part of an instruction that says `m16n8k16.f32.f16.f16`.
struct Product {
  explicit Product(Decoder &d);
  /// `to = a b' + from`, or without the last if `from` is null.
  void multiply(Warp &warp, const Factor &a, const Factor &b,
                const Registers &to, const Registers *from) const;

  size_t m = 0, n = 0, k = 0;
  Type sums, lhs, rhs;
  bool saturates;
};

} // namespace

void Factor::readRegisters(const Warp &warp, const Registers &registers) {
  size_t perWord = 32 / type.bits, halves = rows / 8;
  for (auto [index, source] : llvm::enumerate(registers))
    for (size_t lane = 0; lane < warpSize; ++lane)
      for (size_t i = 0; i < perWord; ++i)
        set(index % halves * 8 + lane / 4,
            (index / halves * 4 + lane % 4) * perWord + i,
            warp[source][lane] >> i * type.bits);
}

/// A matrix is made of groups of 8 lines, each line as wide as the swizzle. A
/// line runs along K or, if the matrix is transposed, across its rows.
void Factor::readShared(Warp &warp, uint64_t descriptor, size_t firstRow,
                        bool isTransposed) {
  auto field = [&](unsigned first) {
    return (descriptor >> first & 0x3FFF) << 4;
  };
  uint64_t mode = descriptor >> 62, width = mode ? 256 >> mode : 16,
           acrossLines = field(32), alongLine = field(16);
  if (descriptor >> 49 & 7)
    fail(CUDA_ERROR_NOT_SUPPORTED, "a descriptor has a base offset");
  if (isTransposed && mode == 0)
    std::swap(acrossLines, alongLine);
  size_t bytes = type.bytes(), perPiece = 16 / bytes,
         lines = isTransposed ? depth : rows,
         length = isTransposed ? rows : depth;
  for (size_t own = 0; own < lines; ++own)
    for (size_t first = 0; first < length; first += perPiece) {
      size_t line = own + (isTransposed ? 0 : firstRow),
             offset = (first + (isTransposed ? firstRow : 0)) * bytes;
      uint64_t address =
          swizzled(field(0) + line / 8 * acrossLines + line % 8 * width +
                       offset / width * alongLine + offset % width,
                   width);
      const char *piece =
          warp.read(Space::Shared, Stamp::allLanes, address, 16);
      warp.products.back().factors.emplace_back(
          address, warp.block->shared.lastWrite(address));
      for (size_t i = 0; i < perPiece; ++i) {
        uint32_t bits = 0;
        std::memcpy(&bits, piece + i * bytes, bytes);
        isTransposed ? set(first + i, own, bits) : set(own, first + i, bits);
      }
    }
}

Product::Product(Decoder &d)
    : sums(d.takeType()), lhs(d.takeType()), rhs(d.takeType()),
      saturates(d.take("satfinite")) {
  d.ignore({"sync", "aligned"});
  d.synchronizesWarp();
  StringRef shape = d.takeAfter("m");
  if (shape.consumeInteger(10, m) || !shape.consume_front("n") ||
      shape.consumeInteger(10, n) || !shape.consume_front("k") ||
      shape.consumeInteger(10, k) || sums.bits != 32)
    d.refuse();
}

void Product::multiply(Warp &warp, const Factor &a, const Factor &b,
                       const Registers &to, const Registers *from) const {
  SmallVector<float, 128> products(16 * n);
  for (size_t row = 0; row < 16; ++row)
    for (size_t step = 0; step < k; ++step) {
      float x = a.values[step * 16 + row], *line = &products[row * n];
      const float *y = &b.values[step * n];
      for (size_t column = 0; column < n; ++column)
        line[column] += x * y[column];
    }
  for (auto [index, target] : llvm::enumerate(to))
    for (size_t lane = 0; lane < warpSize; ++lane) {
      float product = products[(index / 2 % 2 * 8 + lane / 4) * n +
                               index / 4 * 8 + lane % 4 * 2 + index % 2];
      uint64_t old = from ? warp[(*from)[index]][lane] : 0;
      if (sums.isFloat()) {
        warp[target][lane] =
            std::bit_cast<uint32_t>(singleOf(old, sums) + product);
        continue;
      }
      int64_t sum = static_cast<int32_t>(old) + static_cast<int64_t>(product);
      warp[target][lane] =
          saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
    }
}

static Action warpProduct(Decoder &d) {
  Product product(d);
  Registers to = d.values(0), lhs = d.values(1), rhs = d.values(2),
            from = d.values(3);
  size_t words = product.k * product.lhs.bits / 128;
  if (!d.take("row") || !d.take("col") || d.takeType().bits != 32 ||
      product.m != 16 || product.n != 8 || lhs.size() != 2 * words ||
      rhs.size() != words || to.size() != 4 || from.size() != 4)
    d.refuse();
  d.needs(words == 1 && product.lhs.bits == 16 &&
                  product.lhs.kind == Type::Float
              ? 75
              : 80);
  return [=](Warp &warp, Mask) {
    Factor a(product.lhs, 16, product.k), b(product.rhs, 8, product.k);
    a.readRegisters(warp, lhs);
    b.readRegisters(warp, rhs);
    product.multiply(warp, a, b, to, &from);
    return Flow::Next;
  };
}

static void keepInFlight(Warp &warp, const Registers &registers) {
  warp.usesInFlight.resize(warp.registers.size());
  for (Register r : registers)
    ++warp.usesInFlight[r];
  warp.numInFlight += registers.size();
  llvm::append_range(warp.products.back().registers, registers);
}

/// Each of four warps computes 16 of the rows. The result is there at once, but
/// the registers and the factors must be left alone until the wait.
static Action warpGroupProduct(Decoder &d) {
  Product product(d);
  Registers sums = d.values(0), lhs = d.values(1);
  bool isInRegisters = lhs.size() > 1,
       transposesLhs = !isInRegisters && d.number(6),
       transposesRhs = d.number(isInRegisters ? 6 : 7);
  if (product.m != 64 || sums.size() != product.n / 2 ||
      product.k * product.lhs.bits != 256 ||
      (product.sums.isFloat() && (d.number(4) != 1 || d.number(5) != 1)))
    d.refuse();
  Register rhs = d.value(2), accumulates = d.value(3);
  d.allowRegistersInFlight();
  return [=](Warp &warp, Mask) {
    if (warp.block->numThreads < (warp.index / 4U + 1) * 4 * warpSize)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "its warp group is not whole");
    if (!warp.hasFencedProducts &&
        (isInRegisters || !warp.numInFlight || !warp.usesInFlight[sums[0]]))
      fail(CUDA_ERROR_LAUNCH_FAILED, "a wgmma.fence must come before it");
    Factor a(product.lhs, 16, product.k), b(product.rhs, product.n, product.k);
    if (isInRegisters) {
      a.readRegisters(warp, lhs);
      keepInFlight(warp, lhs);
    } else {
      a.readShared(warp, warp[lhs[0]][0], warp.index % 4UL * 16, transposesLhs);
    }
    b.readShared(warp, warp[rhs][0], 0, transposesRhs);
    product.multiply(warp, a, b, sums,
                     warp[accumulates][0] & 1 ? &sums : nullptr);
    keepInFlight(warp, sums);
    return Flow::Next;
  };
}

static void finishOldestProducts(Warp &warp) {
  for (auto [address, writer] : warp.products.front().factors) {
    if (warp.block->shared.lastWrite(address) != writer)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "a race at offset {0} of shared memory, which was written while a "
           "wgmma read it",
           address - Memory::origin);
    warp.read(Space::Shared, Stamp::allLanes, address, 16);
  }
  for (Register r : warp.products.front().registers)
    --warp.usesInFlight[r];
  warp.numInFlight -= warp.products.front().registers.size();
  warp.products.pop_front();
}

static Action decodeWarpGroup(Decoder &d) {
  d.needs(90, /*isSpecific=*/true);
  if (d.take("mma_async"))
    return warpGroupProduct(d);
  d.ignore({"sync", "aligned"});
  d.synchronizesWarp();
  StringRef step = d.takeOneOf({"fence", "commit_group", "wait_group"});
  return [=, mostPending = d.number(0)](Warp &warp, Mask) {
    if (step != "wait_group")
      warp.hasFencedProducts = step == "fence";
    if (step == "commit_group")
      warp.products.emplace_back();
    while (step == "wait_group" && warp.products.size() > mostPending + 1)
      finishOldestProducts(warp);
    return Flow::Next;
  };
}

Action decodeMatrix(Decoder &d) {
  StringRef op = d.opcode();
  return op == "ldmatrix" ? loadMatrices(d)
         : op == "mma"    ? warpProduct(d)
         : op == "wgmma"  ? decodeWarpGroup(d)
                          : nullptr;
}

} // namespace onnxc::standin
