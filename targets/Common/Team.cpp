#include "targets/Common/Team.h"

#include "targets/Common/Math.h"

namespace onnxc {

Reduction::Reduction(const Span &span, graph::Combiner combiner, Type element)
    : combiner(combiner), element(element), span(span),
      identity(span.fill(emitIdentity(span.emitter(), combiner, element))) {
  state.push_back(identity);
}

void Reduction::add(Lanes x) {
  state.front() =
      emitCombine(span.emitter(), combiner, element, partial(), span.fill(x));
}

void Reduction::add(Lanes x, const Span &active) {
  add(active.orElse(span.fill(x), identity));
}

void VectorTeam::forEach(const Size &length, State &state, Body body) const {
  span.each(0, length, state, [&](Int first, const Span &active) {
    body(span.from(first), active);
  });
}

void SingleLane::forEach(const Size &length, State &state, Body body) const {
  span.emitter().loop(0, length, 1, state,
                      [&](Int position) { body(position, span); });
}

} // namespace onnxc
