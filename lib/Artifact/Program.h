// The `onnxc_program` of lib/Runtime/Program.h: all that the runtime knows of a
// model.

#pragma once

#include "lib/Artifact/Packing.h"
#include "lib/Artifact/Platform.h"
#include "lib/Report/Summary.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/CPU/Machine.h"

namespace llvm {
class LLVMContext;
} // namespace llvm

namespace onnxc {

/// What an artifact is made from.
struct Program {
  /// A finished plan, whose kernels have been lowered to the llvm dialect.
  ModuleOp plan;
  const Summary &summary;
  /// The prefix of its symbols.
  StringRef name;
  const Platform &platform;
  ArrayRef<cpu::Machine> machines;
  /// Null if the weights are in a file of their own.
  const PackedWeights *embeddedWeights;

  /// The function that returns the `onnxc_model`.
  std::string entry() const { return (name + "_model").str(); }
};

/// A module with the program's data and its entry. It refers to the kernels and
/// to the runtime.
std::unique_ptr<llvm::Module> describeProgram(const Program &program,
                                              llvm::LLVMContext &context);

} // namespace onnxc
