// A plug-in with a strategy, a rule and an EP. docs/strategies.md explains it.

#include "onnxc/plugin.h"
#include "targets/CPU/Kernel.h"
#include "targets/Common/Products.h"

using namespace onnxc;

namespace {

/// A product with one column would use one lane of a tile. This has the lanes
/// along K instead.
class Dot : public cpu::CpuStrategy {
public:
  explicit Dot(const cpu::Machine &machine)
      : CpuStrategy("acme.dot", graph::MatMulOp::getOperationName(),
                    /*priority=*/30, machine) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    if (MatMulAxes(op).product.columns != 1)
      return "it may have several columns";
    return unlessF32(op);
  }

  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

  cpu::Work emit(cpu::Kernel &k, Operation *op) const override {
    MatMulAxes axes(op);
    Size rows = axes.product.rows, tasks = axes.product.batches * rows;
    Type real = k.getF32Type();
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Run batch{axes.batch, task / rows}, row{axes.rows, task % rows};
      State sum{k.vector.spread(k.real(real, 0))};
      k.vector.each(0, axes.product.kSize, sum, [&](Int i, const Span &span) {
        Lanes a = k.element(op->getOperand(0),
                            {batch, row, {{axes.column}, span.from(i)}}, span);
        Lanes b = k.element(op->getOperand(1),
                            {batch, {{axes.kAxis}, span.from(i)}}, span);
        sum[0] =
            span.orElse(k.fma(span.spread(a), span.spread(b), sum[0]), sum[0]);
      });
      Value total = k.vector.across(graph::Combiner::Sum, real, sum[0]);
      k.finishPieces({{total, {batch, row}, Span(k, 1)}});
    });
    return {tasks, tasks * ceilDiv(axes.product.kSize, machine.lanes)};
  }
};

/// exp(a) * exp(b) is exp(a + b).
bool joinExponentials(optimize::Rewriter &r, graph::MulOp op) {
  auto a = op.getLhs().getDefiningOp<graph::ExpOp>(),
       b = op.getRhs().getDefiningOp<graph::ExpOp>();
  if (!a || !b)
    return false;
  if (!a->hasOneUse() || !b->hasOneUse())
    return r.refuse("a factor has another user");
  return r.replace(op, exp(r(a->getOperand(0)) + r(b->getOperand(0))));
}

constexpr optimize::Rule exponentials{
    "acme-exponentials", optimize::on<graph::MulOp, joinExponentials>};

} // namespace

ONNXC_PLUGIN(plugin) {
  plugin.cpuStrategies.push_back(
      [](const cpu::Machine &machine) -> std::unique_ptr<cpu::CpuStrategy> {
        return std::make_unique<Dot>(machine);
      });
  plugin.rules.push_back(&exponentials);
  plugin.providers.emplace_back(
      R"({"name": "acme", "base": "cpu", "rotary_embedding": false})");
}
