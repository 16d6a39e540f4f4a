// The row algorithms on a CPU. A task is one row, which is computed once into
// the thread's workspace, and its team is the lanes of a vector.

#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/WorkspaceRow.h"
#include "targets/Common/RowStrategy.h"

namespace onnxc::cpu {

namespace {

class Rows : public RowStrategy<CpuStrategy> {
public:
  Rows(const RowAlgorithm &algorithm, const Machine &machine)
      : RowStrategy(/*namePrefix=*/"", algorithm, machine) {}

  Size workspace(Operation *op) const override {
    return ceilDiv(rowLength(op), teamSize(op)) * teamSize(op) * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    VectorTeam team(Span(k, teamSize(op)));
    k.loop(k.begin, k.end, 1, [&](Int index) {
      WorkspaceRow row(team, k.workspace, rowLength(op));
      row.assign(inputRow(k, op, index));
      emitRow(k, op, index, row);
    });
    return {rowCount(op), rowCount(op) * rowLength(op)};
  }

private:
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
