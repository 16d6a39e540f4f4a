#include "targets/Common/Row.h"

namespace onnxc {

void Row::map(const Function &f) {
  pending = [f, earlier = pending](Formula x) {
    return f(earlier ? earlier(x) : x);
  };
}

Formula Row::reduce(graph::Combiner combiner, const Function &f) {
  Emitter &e = team.span.emitter();
  Reduction total(team.span, combiner, e.getF32Type());
  emitPass(std::exchange(pending, nullptr), total.state,
           [&](Formula x, Lanes, const Span &active) {
             total.add(Value(f ? f(x) : x), active);
           });
  return {e, team.span.fill(team.finish(total))};
}

Formula Row::mean(const Function &f) {
  Emitter &e = team.span.emitter();
  Value count = e.make<arith::SIToFPOp>(e.getF32Type(), e(length));
  return sum(f) / Formula(e, team.span.fill(count));
}

void Row::forEach(Visitor visit) {
  State none;
  emitPass(nullptr, none, [&](Formula x, Lanes position, const Span &active) {
    visit(pending ? pending(x) : x, position, active);
  });
}

} // namespace onnxc
