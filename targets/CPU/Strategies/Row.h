// A row of floats in a thread's workspace, and the passes over it.

#pragma once

#include "targets/CPU/Kernel.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

/// It has room for whole vectors, so only what enters or leaves it needs a
/// mask.
struct Row {
  Value at(Int i) const { return k.vector.load(start + i); }

  void each(function_ref<void(Int, const Span &)> body) const {
    State none;
    k.vector.each(0, length, none, body);
  }

  void assign(function_ref<Value(Int, const Span &)> element) const {
    each([&](Int i, const Span &span) {
      k.vector.store(element(i, span), start + i);
    });
  }

  using Function = function_ref<Value(Value)>;

  /// Combines f(x) over the row, and gives the result in all lanes. With
  /// `keep`, f(x) replaces x.
  Value reduce(graph::Combiner combiner, Function f, bool keep = false) const {
    Type type = k.getF32Type();
    Value none =
        k.vector.spread(emitNumber(k, graph::identityOf(combiner, type), type));
    State total{none};
    k.vector.each(0, length, total, [&](Int i, const Span &span) {
      Value y = f(at(i));
      if (keep)
        k.vector.store(y, start + i);
      total[0] = emitCombine(k, combiner, type, total[0], span.orElse(y, none));
    });
    return k.vector.spread(k.vector.across(combiner, type, total[0]));
  }

  Kernel &k;
  Ptr start;
  Size length;
};

} // namespace onnxc::cpu
