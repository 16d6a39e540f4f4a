// A row that stays in a thread's workspace between passes, where they find it
// in the nearest cache.

#pragma once

#include "targets/Common/Row.h"

namespace onnxc::cpu {

/// The memory at `start` has space for whole vectors, so accesses to it need no
/// mask.
class WorkspaceRow : public Row {
public:
  WorkspaceRow(const VectorTeam &team, Ptr start, const Size &length)
      : Row(team, length), e(team.span.emitter()), start(start) {}

  /// The first pass computes the elements, and stores them as it goes.
  void assign(const Source &elements) { source = elements; }

  Formula front() override {
    Span single(e, 1);
    return {e, team.span.spread(source ? Value(source(e(0), single))
                                       : e.load(e.getF32Type(), start))};
  }

private:
  Ptr at(Lanes position) const { return start + e.wrap(position.value); }

  void emitPass(const Function &update, State &state, Visitor visit) override {
    Source fresh = std::exchange(source, nullptr);
    team.forEach(length, state, [&](Lanes position, const Span &active) {
      Formula x = fresh ? fresh(position, active)
                        : Formula(e, team.span.load(at(position)));
      if (update)
        x = update(x);
      if (update || fresh)
        team.span.store(x, at(position));
      visit(x, position, active);
    });
  }

  Emitter &e;
  Ptr start;
  Source source;
};

/// A vector of rows, one in each lane. The memory at `start` has a vector for
/// each position.
class WorkspaceRows : public Row {
public:
  WorkspaceRows(const SingleLane &team, Ptr start, const Size &length)
      : Row(team, length), e(team.span.emitter()), start(start) {}

  Formula get(Int position) const { return {e, team.span.load(at(position))}; }
  void set(Int position, Value x) const { team.span.store(x, at(position)); }
  Formula front() override { return get(e(0)); }

private:
  Ptr at(Int position) const { return start + position * team.span.width; }

  void emitPass(const Function &update, State &state, Visitor visit) override {
    e.loop(0, length, 1, state, [&](Int position) {
      Formula x = get(position);
      if (update) {
        x = update(x);
        set(position, x);
      }
      visit(x, position, team.span);
    });
  }

  Emitter &e;
  Ptr start;
};

} // namespace onnxc::cpu
