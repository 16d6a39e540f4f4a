// A row of floats that a team of lanes (Team.h) passes over several times.
//
// An algorithm is a series of reductions and maps. This one divides a row by
// its L2 norm:
//
//   Formula norm = row.sum([](Formula x) { return x * x; }).sqrt();
//   row.map([=](Formula x) { return x / norm; });
//
// Each reduction is one pass over the row. A map emits nothing by itself: the
// next pass applies it. A target derives from Row to say where the elements are
// between passes: in a CPU thread's workspace, in the registers of a GPU's
// threads, or nowhere, so that each pass computes them again.

#pragma once

#include "targets/Common/Formula.h"
#include "targets/Common/Team.h"

#include <functional>

namespace onnxc {

class Row {
public:
  virtual ~Row() = default;

  /// A function of an element. Where one is optional, null is the identity.
  using Function = std::function<Formula(Formula)>;
  /// Computes the elements that a row starts with.
  using Source = std::function<Formula(Lanes position, const Span &active)>;
  using Visitor =
      function_ref<void(Formula x, Lanes position, const Span &active)>;

  /// Replaces each element x by f(x). `f` is called later, so it must capture
  /// by value.
  void map(const Function &f);

  /// These combine f(x) over the row, and give the result in all lanes.
  Formula reduce(graph::Combiner combiner, const Function &f = nullptr);
  Formula max() { return reduce(graph::Combiner::Max); }
  Formula sum(const Function &f = nullptr) {
    return reduce(graph::Combiner::Sum, f);
  }
  Formula mean(const Function &f = nullptr);

  /// The first element, in all lanes. Call it before any `map`.
  virtual Formula front() = 0;

  /// Emits a pass that only reads, such as the one that stores the result.
  void forEach(Visitor visit);

protected:
  Row(const Team &team, const Size &length) : team(team), length(length) {}

  /// Emits a loop that visits the elements. If there is an `update`, each is
  /// first replaced by that function of it, for this pass and the later ones.
  virtual void emitPass(const Function &update, State &state,
                        Visitor visit) = 0;

  const Team &team;
  const Size length;

private:
  /// The maps that no pass has applied to the stored elements.
  Function pending;
};

} // namespace onnxc
