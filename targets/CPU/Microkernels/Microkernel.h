// A microkernel is one way to do the innermost step of a product. A tile of
// sums, some rows by some vectors of columns, stays in registers, and a step
// adds `kStep` products to each sum:
//
//   for each row r and column c:
//     sums[r][c] += lhs[r][k] * rhs[k][c] + ... (kStep neighbours along K)
//
// Those `kStep` factors of one row or one column are a *word*: one float for
// FMA, four bytes in an i32 for VNNI. The caller loads the words and owns the
// loops (Strategies/Tile.h); the microkernel only multiplies.
//
// Table.cpp lists the microkernels. docs/extending.md says how to add one.

#pragma once

#include "onnxc/runtime.h"
#include "targets/CPU/Kernel.h"
#include "llvm/TargetParser/Triple.h"

namespace onnxc::cpu {

/// One side of a product.
struct Factor {
  onnxc_type type;
  /// For integers, the largest magnitude that occurs.
  int64_t bound = 0;
};

struct Factors {
  Factor lhs, rhs;

  const Factor &ofType(onnxc_type type) const {
    return lhs.type == type ? lhs : rhs;
  }
};

/// Some consecutive steps. Each call of `lhs` or `rhs` emits a load.
struct Steps {
  int64_t count;
  /// The word of a row, as a scalar.
  function_ref<Value(int64_t step, int64_t row)> lhs;
  /// The words of a vector of columns, one in each lane.
  function_ref<Value(int64_t step, int64_t vector)> rhs;
};

struct Accumulators;

/// What an instruction does at any vector width. Each family has a file in this
/// folder.
struct InstructionFamily {
  /// Either type may be on the left. If they differ in size, the first is that
  /// of the weights.
  std::array<onnxc_type, 2> factorTypes;
  onnxc_type sumType;
  /// The factors in a word. This is also the packing: constant weights are
  /// stored with so many neighbours along K side by side.
  int64_t kStep;
  /// The instructions that a step takes for each vector of sums. Of the
  /// microkernels that apply, the one with the least `cost / kStep` is chosen.
  double cost;
  /// The steps in each trip of the loop over K.
  int64_t unroll = 1;
  /// A mnemonic that the tests look for in the assembly.
  StringLiteral instruction = "";
  /// If the weights are unsigned, each counts as this much less, and the caller
  /// makes up for that in their zero point.
  int64_t unsignedRhsOffset = 0;

  /// Whether the sums are exact within the factors' bounds. Null if always.
  bool (*isExactFor)(const Factors &) = nullptr;
  /// The vector registers that a tile takes, with its factors and temporaries.
  int64_t (*registersFor)(int64_t rows, int64_t vectors);

  void (*emitSteps)(Accumulators &, const Steps &);
  /// Where the instruction keeps its sums in another form than one vector for
  /// each row and vector of columns, these convert to that form and back.
  void (*emitStart)(Accumulators &) = nullptr;
  void (*emitFinish)(Accumulators &) = nullptr;

  /// For a matrix unit, which takes a *run* of steps from memory at once.
  struct Runs {
    int64_t steps = 0;
    /// The tile that fills it.
    int64_t rows = 0, vectors = 0;
    /// Each row's words are contiguous. The panel points to words.
    void (*emit)(Accumulators &, ArrayRef<Ptr> rows, Ptr panel,
                 const Size &panelStride) = nullptr;
  } runs = {};
};

/// A row of the table: a family, on the CPUs that have it at one vector width.
struct Microkernel : InstructionFamily {
  StringLiteral name;
  /// The rest is left out for a portable microkernel, which any CPU runs.
  llvm::Triple::ArchType architecture = llvm::Triple::UnknownArch;
  /// The `Machine::lanes` that it is for.
  int64_t lanes = 0;
  /// By LLVM's names. Needs.cpp must list them.
  SmallVector<StringLiteral, 2> features = {};
  /// A CPU that has all that, for which the tests compile.
  StringLiteral testCpu = "";

  bool isPortable() const { return architecture == llvm::Triple::UnknownArch; }
  /// Empty, which means the host, if it is portable.
  std::string testTriple() const;
  bool runsOn(const Machine &machine) const;
  bool multiplies(const Factors &factors) const;
  bool fits(const Machine &machine, int64_t rows, int64_t vectors) const {
    return registersFor(rows, vectors) <= machine.registers;
  }
  /// Of the weights.
  int64_t wordBytes() const;
  int64_t sumBytes() const;
};

ArrayRef<Microkernel> microkernels();
/// Prints the table as JSON, from which the tests make their cases.
void listMicrokernels(raw_ostream &os);

/// A microkernel, and the factors that it was chosen for.
struct MicrokernelChoice {
  const Microkernel *microkernel;
  Factors factors;

  const Microkernel &operator*() const { return *microkernel; }
  const Microkernel *operator->() const { return microkernel; }
};

/// The cheapest microkernel for these factors; nothing if there is none. A
/// caller that makes its own words gives their `kStep`, and gets no matrix
/// unit.
std::optional<MicrokernelChoice>
chooseMicrokernel(const Machine &machine, const Factors &factors,
                  std::optional<int64_t> kStep = std::nullopt,
                  ArrayRef<Microkernel> table = microkernels());
/// The same for f32 with one factor in a word, which every machine has.
MicrokernelChoice chooseFloatMicrokernel(const Machine &machine);
/// The same for f32 that may be rounded to f16 or bf16. Nothing unless `half`
/// is one of those, and multiplying it is cheaper than multiplying f32.
std::optional<MicrokernelChoice>
chooseHalfMicrokernel(const Machine &machine, Type half,
                      std::optional<int64_t> kStep = std::nullopt);

/// What a microkernel takes for each product, to compare it with another.
double costOf(const Microkernel &microkernel, const Machine &machine);

/// Makes the machine take this microkernel wherever it applies, whatever it
/// costs. Throws if there is none of that name, or if the machine lacks it.
void forceMicrokernel(Machine &machine, StringRef name);

/// Emits no instruction. It keeps LLVM from loading later factors early, into
/// registers that a tile does not have.
void keepLoadsBelow(Kernel &k);

/// The sums of a tile, in registers.
struct Accumulators {
  /// They start at zero.
  Accumulators(Kernel &k, const MicrokernelChoice &choice, int64_t rows,
               int64_t vectors);

  Value &at(int64_t row, int64_t vector) {
    return values[row * vectors + vector];
  }

  /// Steps can be added between `start` and `finish`. Only outside of that are
  /// the values the plain sums.
  void start();
  void add(const Steps &steps) { choice->emitSteps(*this, steps); }
  void finish();

  /// For `emitStart`: appends a row of sums whose left factors are zero.
  void addZeroRow();
  void dropZeroRows();

  Kernel &k;
  const MicrokernelChoice choice;
  const int64_t rows, vectors;
  int64_t zeroRows = 0;
  /// A vector of zeros of the sums' type.
  const Value zero;
  /// By row, and then by vector.
  State values;
  /// Memory that `emitStart` may set up for the other functions.
  Ptr scratch;
};

} // namespace onnxc::cpu
