// The row algorithms on a CPU. A task is one row, which is computed once into
// the thread's workspace, and its team is the lanes of a vector. Short rows
// are transposed instead, so that each lane has one.

#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Transpose.h"
#include "targets/CPU/Strategies/WorkspaceRow.h"
#include "targets/Common/RowStrategy.h"

namespace onnxc::cpu {

namespace {

class Rows : public RowStrategy<CpuStrategy> {
public:
  Rows(const RowAlgorithm &algorithm, const Machine &machine)
      : RowStrategy(/*namePrefix=*/"", algorithm, machine) {}

  Size workspace(Operation *op) const override {
    if (hasShortRows(op))
      return rowLength(op) * machine.lanes * sizeof(float);
    return ceilDiv(rowLength(op), teamSize(op)) * teamSize(op) * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    if (hasShortRows(op))
      return emitShortRows(k, op);
    VectorTeam team(Span(k, teamSize(op)));
    k.loop(k.begin, k.end, 1, [&](Int index) {
      WorkspaceRow row(team, k.workspace, rowLength(op));
      row.assign(inputRow(k, op, index));
      emitRow(k, op, index, row);
    });
    return {rowCount(op), rowCount(op) * rowLength(op)};
  }

private:
  bool hasShortRows(Operation *op) const {
    return !machine.isBare() && rowLength(op).isStatic() &&
           provedLess(rowLength(op), 3 * machine.lanes) &&
           rowCount(op).typical() >= 8 * machine.lanes;
  }

  /// A task is a vector of rows.
  Work emitShortRows(Kernel &k, Operation *op) const {
    Size rows = rowCount(op);
    int64_t length = rowLength(op).constantTerm(), lanes = k.vector.width;
    auto eachSquare =
        [&](function_ref<void(Int column, int64_t count, const Span &)> body) {
          for (int64_t column = 0; column < length; column += lanes)
            body(k(column), length - column, k.vector.first(length - column));
        };
    SingleLane team(k.vector);
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Int first = task * lanes;
      WorkspaceRows all(team, k.workspace, length);
      eachSquare([&](Int column, int64_t count, const Span &span) {
        transposeBlock(
            k, k.getF32Type(), lanes,
            [&](Int i) {
              return inputRow(k, op, min(first + i, rows - 1))(
                  span.from(column), span);
            },
            count, [&](Int i, Value x) { all.set(column + i, x); });
      });
      algorithm.apply(all, op);
      all.forEach([&](Formula x, Lanes position, const Span &) {
        all.set(k.wrap(position.value), x);
      });
      eachSquare([&](Int column, int64_t count, const Span &span) {
        transposeBlock(
            k, k.getF32Type(), count,
            [&](Int i) { return all.get(column + i); }, rows - first,
            [&](Int i, Value x) {
              k.finishPieces({{x, at(op, first + i, span.from(column)), span}});
            });
      });
    });
    return {ceilDiv(rows, lanes), rows * length};
  }

  /// Each step of a reduction waits for the last, so a long row is taken
  /// several vectors at a time.
  int64_t teamSize(Operation *op) const {
    int64_t wide = machine.vectorsInFlight() * machine.lanes;
    return provedAtMost(2 * wide, rowLength(op)) ? wide : machine.lanes;
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createRows(const RowAlgorithm &algorithm,
                                        const Machine &machine) {
  return std::make_unique<Rows>(algorithm, machine);
}

} // namespace onnxc::cpu
