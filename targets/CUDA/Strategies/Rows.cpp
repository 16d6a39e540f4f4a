// The row algorithms on a GPU. A warp or a block takes each row.

#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/ThreadTeam.h"
#include "targets/Common/RowStrategy.h"

namespace onnxc::cuda {

namespace {

/// A long row, which each pass computes again from global memory.
class RecomputedRow : public Row {
public:
  RecomputedRow(const ThreadTeam &team, const Size &length, Source source)
      : Row(team, length), source(std::move(source)) {}

  Formula front() override {
    Emitter &e = team.span.emitter();
    return {e, team.span.fill(Value(source(e(0), Span(e, 1))))};
  }

protected:
  Source source;

private:
  void emitPass(const Function &update, State &state, Visitor visit) override {
    if (update)
      source = [update, earlier = source](Lanes position, const Span &active) {
        return update(earlier(position, active));
      };
    team.forEach(length, state, [&](Lanes position, const Span &active) {
      visit(source(position, active), position, active);
    });
  }
};

/// A row that is short enough for each thread to keep its part in registers.
/// Registers cannot be indexed, so the passes are unrolled. Only `front`, which
/// another thread holds, is computed again.
class RegisterRow : public RecomputedRow {
public:
  static constexpr int64_t maxPerThread = 32;

  RegisterRow(const ThreadTeam &team, const Size &length, const Source &source)
      : RecomputedRow(team, length, source), e(team.span.emitter()) {
    const Span &span = team.span;
    for (int64_t start = 0; !provedAtMost(length, start);
         start += team.threads * span.width) {
      Int position = team.rank * span.width + start;
      State x{span.fill(e.real(e.getF32Type(), 0))};
      e.when(position < length, x,
             [&] { x[0] = source(span.from(position), span); });
      chunks.push_back({position, x[0]});
    }
  }

private:
  void emitPass(const Function &update, State &state, Visitor visit) override {
    for (Chunk &chunk : chunks) {
      state.push_back(chunk.elements);
      e.when(chunk.position < length, state, [&] {
        if (update)
          state.back() = update({e, state.back()});
        visit({e, state.back()}, team.span.from(chunk.position), team.span);
      });
      chunk.elements = state.pop_back_val();
    }
  }

  struct Chunk {
    Int position;
    Value elements;
  };
  Emitter &e;
  SmallVector<Chunk> chunks;
};

struct RowVariant {
  int64_t threadsPerRow = warpSize;

  void forEachField(auto visit) { visit("threads_per_row", threadsPerRow); }
};

class Rows : public RowStrategy<CudaStrategy> {
public:
  Rows(const RowAlgorithm &algorithm, const Gpu &gpu)
      : RowStrategy(/*namePrefix=*/"cuda.", algorithm, gpu) {}

  SmallVector<Variant> variants(Operation *op, Goal) const override {
    bool isLong = rowLength(op).typical() > 1024;
    return {RowVariant{.threadsPerRow =
                           isLong ? ThreadTeam::wholeBlock : warpSize}};
  }

  Grid emit(Kernel &k, Operation *op) const override {
    Size length = rowLength(op);
    int64_t threads = variantOf<RowVariant>(op).threadsPerRow;
    bool isVectorized =
        provedMultiple(length, 4) && length.typical() >= 4 * threads;
    ThreadTeam team(k, threads, isVectorized ? 4 : 1);
    return team.forEachTask(rowCount(op), [&](Int index) {
      if (provedAtMost(length, RegisterRow::maxPerThread * threads)) {
        RegisterRow row(team, length, inputRow(k, op, index));
        emitRow(k, op, index, row);
      } else {
        RecomputedRow row(team, length, inputRow(k, op, index));
        emitRow(k, op, index, row);
      }
    });
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createRows(const RowAlgorithm &algorithm,
                                         const Gpu &gpu) {
  return std::make_unique<Rows>(algorithm, gpu);
}

} // namespace onnxc::cuda
