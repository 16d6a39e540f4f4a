// What the instruction families share.

#pragma once

#include "targets/CPU/Microkernels/Microkernel.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

/// The same register, as integers of so many bits.
Value asIntegers(Kernel &k, Value vector, unsigned bits);
/// The same bits, as a vector of this type.
Value asElements(Kernel &k, Value vector, Type element);
Value callIntrinsic(Kernel &k, const Twine &name, Type result,
                    ValueRange operands);
/// Calls an intrinsic of LLVM that fills a register with integers of `bits`.
Value callIntrinsic(Kernel &k, const Twine &name, unsigned bits,
                    ValueRange operands);

/// One use of the instruction: it adds `first * second` to `sum`. The factors
/// are in the order of the family's `factorTypes`.
template <typename Register>
struct Update {
  Value &sum;
  Register first, second;
  int64_t step;
};

/// Emits steps for an instruction that works lane by lane. The words of the
/// columns stay in registers while the word of each row in turn is broadcast.
/// `prepare(words, type)` makes a factor from either, once for all its uses,
/// and `update` gets an Update for each sum.
void emitLaneWise(Accumulators &sums, const Steps &steps, auto prepare,
                  auto update) {
  Kernel &k = sums.k;
  const auto &[lhs, rhs] = sums.choice.factors;
  bool isLhsFirst = lhs.type == sums.choice->factorTypes.front();
  using Register = decltype(prepare(Value(), lhs.type));

  for (int64_t step = 0; step < steps.count; ++step) {
    SmallVector<Register> columns;
    for (int64_t v = 0; v < sums.vectors; ++v)
      columns.push_back(prepare(steps.rhs(step, v), rhs.type));
    for (int64_t r = 0; r < sums.rows + sums.zeroRows; ++r) {
      Value word =
          r < sums.rows
              ? steps.lhs(step, r)
              : k.integer(k.getIntegerType(8 * sums.choice->wordBytes()), 0);
      Register row = prepare(k.vector.spread(word), lhs.type);
      for (auto [v, column] : llvm::enumerate(columns))
        update(Update<Register>{sums.at(r, v), isLhsFirst ? row : column,
                                isLhsFirst ? column : row, step});
    }
  }
}

/// The same for an instruction that takes the words as they are.
void emitLaneWise(Accumulators &sums, const Steps &steps, auto update) {
  emitLaneWise(
      sums, steps, [](Value words, onnxc_type) { return words; }, update);
}

/// Emits steps on bytes that are widened to i16 first. `sumPairs` multiplies
/// two such registers, and adds neighbouring products into i32.
void emitOnWidenedBytes(Accumulators &sums, const Steps &steps,
                        Value (*sumPairs)(Kernel &, Value, Value));
/// Each factor takes two registers; two more hold a mask and a product.
constexpr int64_t registersForWidenedBytes(int64_t rows, int64_t vectors) {
  return rows * vectors + 2 * (vectors + 1) + 2;
}

/// For an instruction that adds to its sum in place: the sums, the columns and
/// one row.
constexpr int64_t registersForDot(int64_t rows, int64_t vectors) {
  return rows * vectors + vectors + 1;
}

} // namespace onnxc::cpu
