// The processor that code is generated for.

#pragma once

#include "lib/Support/LLVM.h"

#include <memory>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace onnxc::cpu {

enum class Architecture : uint8_t { X86, Arm64, RiscV, CortexM };

struct Machine {
  /// Empty names mean this machine. Throws for those that are not supported.
  static Machine describe(StringRef triple, StringRef cpu);
  /// The same for names with commas between them; the most capable comes first.
  static std::vector<Machine> describeAll(StringRef triple, StringRef cpus);
  /// One whose code runs on all of these.
  static Machine commonTo(ArrayRef<Machine> machines);

  std::unique_ptr<llvm::TargetMachine> createCodeGenerator() const;

  /// Whether this process's processor has all that it needs.
  bool runsHere() const;
  /// Whether it has no operating system and no C library.
  bool isBare() const { return architecture == Architecture::CortexM; }

  /// A bit that must be set in a word of lib/Runtime/Processor.c.
  struct Need {
    StringLiteral feature;
    int32_t word, bit;
  };
  /// The extensions that its code may use.
  SmallVector<Need> needs() const;

  Architecture architecture;
  std::string triple, cpu, features;

  // All that the kernel generators know of it.
  int64_t lanes = 0;      ///< The floats in a vector register.
  int64_t registers = 0;  ///< The number of vector registers.
  int64_t cacheBytes = 0; ///< The largest cache that a core has to itself.
  /// The most vectors across a panel of weights.
  int64_t panelVectors = INT32_MAX;
  bool convertsF16 = false;
  /// How it multiplies bytes: with no help, by x86's sums of pairs, or four at
  /// a time with VNNI or `sdot`.
  enum class Bytes : uint8_t { Plain, Pairs, Vnni, Sdot } bytes = Bytes::Plain;
};

/// The feature has LLVM's name, as `avx2`.
bool hasFeature(const llvm::TargetMachine &generator, StringRef feature);

/// As `--cpu` lists them.
std::string namesOf(ArrayRef<Machine> machines);

} // namespace onnxc::cpu
