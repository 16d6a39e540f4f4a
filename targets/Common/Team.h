// A team of lanes: the lanes that work together on one row of elements.
//
//   Team               Its lanes                       They combine values by
//   VectorTeam         those of a CPU's vector         vector shuffles
//   cuda::ThreadTeam   the threads of a warp or block  shuffles, shared memory
//   SingleLane         one: each lane has its own row  nothing
//
// A team can walk a row and combine a value over its lanes. An algorithm that
// asks for nothing else runs on every target. This is a row's sum of squares:
//
//   Reduction sum(team.span, Combiner::Sum, f32);
//   team.forEach(length, sum.state, [&](Lanes position, const Span &active) {
//     Formula x = load(position, active);
//     sum.add(x * x, active);
//   });
//   Value result = team.finish(sum);
//
// Row.h builds on this for algorithms that pass over a row several times.

#pragma once

#include "targets/Common/Lanes.h"

namespace onnxc {

/// A running sum, product, minimum or maximum, with one partial result in each
/// lane of a span.
class Reduction {
public:
  Reduction(const Span &span, graph::Combiner combiner, Type element);

  /// Combines each lane of `x` into that lane's partial result.
  void add(Lanes x);
  /// The same, for the active lanes only.
  void add(Lanes x, const Span &active);
  Value partial() const { return state.front(); }

  const graph::Combiner combiner;
  const Type element;
  /// What a loop or a branch around `add` must carry.
  State state;

private:
  Span span;
  Value identity;
};

class Team {
public:
  virtual ~Team() = default;

  /// Gets the positions of the lanes of `span`, and those of the lanes whose
  /// position is inside the row.
  using Body = function_ref<void(Lanes position, const Span &active)>;
  /// Emits a loop in which the team visits each position below `length` once.
  virtual void forEach(const Size &length, State &state, Body body) const = 0;

  /// Combines a value over the team, and gives the result to all of its lanes.
  /// Every thread of the team must reach this code.
  virtual Value allReduce(graph::Combiner combiner, Type element,
                          Value value) const = 0;
  /// The result of a reduction to which the team has added a whole row.
  Value finish(const Reduction &reduction) const {
    return allReduce(reduction.combiner, reduction.element,
                     reduction.partial());
  }

  /// The lanes in the registers of one thread.
  const Span span;

protected:
  explicit Team(const Span &span) : span(span) {}
};

/// The lanes of one vector, which take consecutive positions of a row.
/// `allReduce` gives a scalar.
class VectorTeam : public Team {
public:
  explicit VectorTeam(const Span &span) : Team(span) {}

  void forEach(const Size &length, State &state, Body body) const override;
  Value allReduce(graph::Combiner combiner, Type element,
                  Value value) const override {
    return span.across(combiner, element, value);
  }
};

/// A team of one. Each lane of the span has a row to itself, and all are at the
/// same position of their rows.
class SingleLane : public Team {
public:
  explicit SingleLane(const Span &span) : Team(span) {}

  void forEach(const Size &length, State &state, Body body) const override;
  Value allReduce(graph::Combiner, Type, Value value) const override {
    return value;
  }
};

} // namespace onnxc
