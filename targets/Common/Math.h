// What each pointwise op computes, on scalars and on vectors alike. No op traps
// or calls a library, whatever its operands.

#pragma once

#include "dialects/Graph/Evaluate.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/Common/Emitter.h"

namespace onnxc {

/// An element type as registers hold it, which is without a sign. A narrow
/// float is its bits.
Type registerType(Type element);
/// And as memory holds it, in whole bytes.
Type memoryType(Type element);

/// `scalar`, or as many of them as `like` has.
Type shapedLike(Type scalar, Value like);

Value emitNumber(Emitter &e, const graph::Number &number, Type element);
Value emitPointwise(Emitter &e, Operation *op, ValueRange operands);
/// The value that changes nothing when it is combined with another.
Value emitIdentity(Emitter &e, graph::Combiner combiner, Type element);
Value emitCombine(Emitter &e, graph::Combiner combiner, Type element, Value a,
                  Value b);

/// Replaces the elementary functions of the math dialect by polynomials.
LogicalResult expandMath(Operation *root);

} // namespace onnxc
