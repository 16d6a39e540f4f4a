// Turns a square of vectors on its side, in registers.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

/// Lane `j` of result `i` is lane `i` of line `j`. There are as many lines as
/// lanes.
SmallVector<Value> transposed(Kernel &k, ArrayRef<Value> lines);

/// The same for up to that many lines in and out, with `produce` and `consume`
/// emitted once each. The lanes of lines that were not produced are arbitrary.
void transposeBlock(Kernel &k, Type element, const IntOperand &produced,
                    function_ref<Value(Int line)> produce,
                    const IntOperand &consumed,
                    function_ref<void(Int line, Value)> consume);

/// Likewise, for callbacks that are short: a full square stays in registers, at
/// the price of emitting them for each line. They get the lanes that are used.
void transposeSquare(Kernel &k, Type element, Int produced,
                     function_ref<Value(Int line, const Span &)> produce,
                     Int consumed,
                     function_ref<void(Int line, Value, const Span &)> consume);

} // namespace onnxc::cpu
