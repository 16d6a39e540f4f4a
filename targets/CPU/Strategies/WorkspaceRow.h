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

  void assign(const Source &source) {
    State none;
    team.forEach(length, none, [&](Lanes position, const Span &active) {
      team.span.store(source(position, active), at(position));
    });
  }

  Formula front() override {
    return {e, team.span.spread(e.load(e.getF32Type(), start))};
  }

private:
  Ptr at(Lanes position) const { return start + e.wrap(position.value); }

  void emitPass(const Function &update, State &state, Visitor visit) override {
    team.forEach(length, state, [&](Lanes position, const Span &active) {
      Formula x(e, team.span.load(at(position)));
      if (update) {
        x = update(x);
        team.span.store(x, at(position));
      }
      visit(x, position, active);
    });
  }

  Emitter &e;
  Ptr start;
};

} // namespace onnxc::cpu
