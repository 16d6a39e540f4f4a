// The processor that code is generated for.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/ADT/StringSet.h"

#include <memory>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace onnxc::cpu {

enum class Architecture : uint8_t { X86, Arm64, Arm32, RiscV, CortexM, Wasm };

struct Machine {
  /// Empty names mean this machine. Throws for those that are not supported. A
  /// CPU's name may be followed by extensions, as in `x86-64-v3+avxvnni`.
  static Machine describe(StringRef triple, StringRef cpu);
  /// The same for names with commas between them; the most capable comes first.
  static std::vector<Machine> describeAll(StringRef triple, StringRef cpus);
  /// Such names for all CPUs of an architecture: the oldest, and then those
  /// that are worth code of their own.
  static StringRef portableCpus(StringRef triple);
  static Machine oldest(StringRef triple);
  /// One whose code runs on all of these.
  static Machine commonTo(ArrayRef<Machine> machines);

  std::unique_ptr<llvm::TargetMachine> createCodeGenerator() const;

  /// Whether it has a feature, by LLVM's name, such as `avx2`.
  bool has(StringRef feature) const { return allFeatures.contains(feature); }
  /// Whether this process's processor has all that it needs.
  bool runsHere() const;
  /// Whether it has no operating system and no C library.
  bool isBare() const { return architecture == Architecture::CortexM; }
  /// How many independent vectors a loop needs to hide the latency of its
  /// arithmetic.
  int64_t vectorsInFlight() const { return isBare() || !optimizesCode ? 1 : 4; }

  /// A bit that must be set in a word of lib/Runtime/Processor.c.
  struct Need {
    StringLiteral feature;
    int32_t word, bit;
  };
  /// The extensions that its code may use.
  SmallVector<Need> needs() const;
  static ArrayRef<Need> extensionsOf(Architecture architecture);

  /// LLVM's name for it: `cpu` without the extensions.
  StringRef baseCpu() const { return StringRef(cpu).split('+').first; }
  /// Whether it is `other` with further extensions.
  bool extends(const Machine &other) const {
    return cpu.starts_with(other.cpu + "+");
  }

  Architecture architecture;
  /// `features` is for LLVM, and adds to or takes from those of the base CPU.
  std::string triple, cpu, features;
  /// The features that result, with all that they imply.
  llvm::StringSet<> allFeatures = {};

  // All that the kernel generators know of it.
  int64_t lanes = 0;      ///< The floats in a vector register.
  int64_t registers = 0;  ///< The number of vector registers.
  int64_t cacheBytes = 0; ///< The largest cache that a core has to itself.
  /// The most vectors across a panel of weights.
  int64_t panelVectors = INT32_MAX;
  /// Whether other CPUs of the artifact read the same packed weights.
  bool sharesWeights = false;
  /// Whether LLVM optimizes its code, which takes most of a compile's time.
  bool optimizesCode = true;
  /// For tests: a microkernel to take wherever it applies. May be empty.
  std::string forcedMicrokernel = {};
};

/// As `--cpu` lists them.
std::string namesOf(ArrayRef<Machine> machines);

} // namespace onnxc::cpu
