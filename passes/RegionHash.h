// MLIR's hash of an op leaves its regions out, so ops that differ only there
// would each be compared with all the others.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/Operation.h"

namespace onnxc {

/// Equal for equivalent regions that capture the same values.
inline llvm::hash_code hashOf(Region &region) {
  auto captured = [&](Value value) {
    return region.isAncestor(value.getParentRegion()) ? llvm::hash_code(0)
                                                      : hash_value(value);
  };
  llvm::hash_code hash(0);
  region.walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                        op, captured,
                                        OperationEquivalence::ignoreHashValue,
                                        OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

} // namespace onnxc
