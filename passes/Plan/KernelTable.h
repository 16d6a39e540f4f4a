// The kernels of a plan, for the pass `bufferize`. Equal ones become one.
//
// Compile time follows the number of kernels, so what need not be in the code
// is taken out before they are compared: the names of sizes, long formulas, and
// the names of nodes.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/Device.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc {

class KernelTable {
public:
  /// The model still takes tensors, and is planned for `device`.
  KernelTable(func::FuncOp model, const Device &device);

  /// Names a new kernel, or erases it and returns an earlier one that is equal.
  /// The steps that must precede its launch are added where `b` is.
  plan::KernelOp intern(ImplicitLocOpBuilder &b, plan::KernelOp kernel);

private:
  void parameterizeSizes(ImplicitLocOpBuilder &b, plan::KernelOp kernel) const;

  /// The host assigns parameters between launches. A device that replays its
  /// launches as one graph is better served by kernels that need none.
  bool canAssignBetweenLaunches;
  /// The symbols that kernels have as they are.
  llvm::StringSet<> commonDims;
  /// By their layouts, their device and a hash of their body.
  DenseMap<std::tuple<Attribute, Attribute, llvm::hash_code>,
           SmallVector<plan::KernelOp>>
      kernels;
  int count = 0;
};

} // namespace onnxc
