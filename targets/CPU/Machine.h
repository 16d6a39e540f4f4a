// The processor that code is generated for.

#pragma once

#include "lib/Support/LLVM.h"

#include <memory>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace onnxc::cpu {

struct Machine {
  /// Empty names mean this machine. Throws for those that are not supported.
  static Machine describe(StringRef triple, StringRef cpu);

  std::unique_ptr<llvm::TargetMachine> createCodeGenerator() const;

  /// Whether this process's processor has all its instructions.
  bool runsHere() const;

  std::string triple, cpu, features;

  // All that the kernel generators know of it.
  int64_t lanes = 0;      ///< The floats in a vector register.
  int64_t registers = 0;  ///< The number of vector registers.
  int64_t cacheBytes = 0; ///< The largest cache that a core has to itself.
  bool convertsF16 = false;
  /// How it multiplies bytes: with no help, by x86's sums of pairs, or four at
  /// a time with VNNI or `sdot`.
  enum class Bytes : uint8_t { Plain, Pairs, Vnni, Sdot } bytes = Bytes::Plain;
};

} // namespace onnxc::cpu
