// What each pointwise op computes, on scalars and on vectors alike. No op traps
// or calls a library, whatever its operands.

#pragma once

#include "dialects/Graph/Evaluate.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/Common/Emitter.h"

namespace onnxc {

/// The type of an element in a register: integers are signless, and a float of
/// fewer than 32 bits is held as an integer.
Type registerType(Type element);
/// The type of an element in memory, where it takes at least a byte.
Type memoryType(Type element);

Value emitNumber(Emitter &e, const graph::Number &number, Type element);
Value emitPointwise(Emitter &e, Operation *op, ValueRange operands);
/// The value that changes nothing when it is combined with another.
Value emitIdentity(Emitter &e, graph::Combiner combiner, Type element);
Value emitCombine(Emitter &e, graph::Combiner combiner, Type element, Value a,
                  Value b);

/// Replaces the elementary functions of the math dialect by polynomials.
LogicalResult expandMath(Operation *root);

} // namespace onnxc
