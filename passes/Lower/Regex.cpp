// Thompson's construction, and then that of subsets. An anchor looks at the
// characters on both its sides, so a state also knows the kind of the last one,
// and the empty moves are followed only when the next one is seen.

#include "passes/Lower/Regex.h"
#include "passes/Lower/RegexSyntax.h"

#include <map>
#include <set>

namespace onnxc::lower {

using regex::Anchor;
using regex::CharSet;
using regex::Pattern;

namespace {

/// It reads classes of code points that it cannot tell apart. An anchor looks
/// at the neighbours of a match, so `first` and `accepts` depend on their
/// class. One more class, after the last, stands for the edge of the text.
struct Automaton {
  /// The first code point of each class, ascending from zero.
  std::vector<int32_t> classStarts;
  /// The state that a match begins in, by the class before it.
  std::vector<int32_t> first;
  /// By state, and then by class; -1 where the match cannot go on.
  std::vector<int32_t> next;
  /// Whether a match can end: by state, and then by the class after it.
  std::vector<uint8_t> accepts;
};

/// What lies on one side of a position.
enum class Side : uint8_t { Nothing, Newline, Word, Other };

/// A nondeterministic automaton. Step 0 accepts.
class Steps {
public:
  explicit Steps(const Pattern &pattern) : steps(1) { start = add(pattern, 0); }

  struct Step {
    /// A character or an anchor to pass; null for a fork.
    const Pattern *test = nullptr;
    SmallVector<int, 2> next = {};
  };
  /// All that is reached without reading a character.
  std::set<int> closure(std::vector<int> pending, Side before,
                        Side after) const;

  std::vector<Step> steps;
  int start;

private:
  int add(Step step);
  /// Returns the step that matches the pattern and then goes on to `next`.
  int add(const Pattern &pattern, int next);
};

} // namespace

[[noreturn]] static void refuseSize() {
  unsupported("its pattern needs an automaton that is too large");
}

int Steps::add(Step step) {
  constexpr size_t maxSteps = 100'000;
  if (steps.size() == maxSteps)
    refuseSize();
  steps.push_back(std::move(step));
  return static_cast<int>(steps.size()) - 1;
}

int Steps::add(const Pattern &pattern, int next) {
  switch (pattern.kind) {
  case Pattern::Kind::Sequence:
    for (const Pattern &part : llvm::reverse(pattern.parts))
      next = add(part, next);
    return next;
  case Pattern::Kind::Choice:
    return add({nullptr,
                llvm::map_to_vector<2>(pattern.parts, [&](const Pattern &part) {
                  return add(part, next);
                })});
  case Pattern::Kind::Repeat: {
    int first = pattern.most < 0 ? add({nullptr, {next}}) : next;
    if (pattern.most < 0) {
      int again = add(pattern.parts[0], first);
      steps[first].next.push_back(again);
    }
    for (int count = pattern.least; count < pattern.most; ++count)
      first = add({nullptr, {add(pattern.parts[0], first), next}});
    for (int count = 0; count < pattern.least; ++count)
      first = add(pattern.parts[0], first);
    return first;
  }
  default:
    return add({&pattern, {next}});
  }
}

static bool holdsBetween(Anchor anchor, Side before, Side after) {
  bool isEdge = (before == Side::Word) != (after == Side::Word);
  const bool holds[] = {before == Side::Nothing,
                        after == Side::Nothing,
                        before <= Side::Newline,
                        after <= Side::Newline,
                        isEdge,
                        !isEdge};
  return holds[llvm::to_underlying(anchor)];
}

std::set<int> Steps::closure(std::vector<int> pending, Side before,
                             Side after) const {
  std::set<int> reached;
  while (!pending.empty()) {
    int index = pending.back();
    pending.pop_back();
    const Pattern *test = steps[index].test;
    if (reached.insert(index).second &&
        (!test || (test->kind == Pattern::Kind::Anchor &&
                   holdsBetween(test->anchor, before, after))))
      llvm::append_range(pending, steps[index].next);
  }
  return reached;
}

static Automaton compileRegex(StringRef text) {
  constexpr size_t maxWork = 50'000'000;
  Pattern pattern = regex::parsePattern(text);
  Steps nfa(pattern);
  CharSet words = CharSet::ranges(regex::wordRanges);
  std::set<int32_t> edges{0, '\n', '\n' + 1};
  edges.insert(words.edges.begin(), words.edges.end());
  bool hasAnchors = false;
  for (const Steps::Step &step : nfa.steps)
    if (step.test) {
      edges.insert(step.test->set.edges.begin(), step.test->set.edges.end());
      hasAnchors |= step.test->kind == Pattern::Kind::Anchor;
    }

  auto sideOf = [&](int32_t point) {
    return !hasAnchors             ? Side::Other
           : point == '\n'         ? Side::Newline
           : words.contains(point) ? Side::Word
                                   : Side::Other;
  };
  using State = std::pair<std::vector<int>, Side>;
  std::vector<State> states;
  std::map<State, int32_t> numbers;
  auto numberOf = [&](const std::set<int> &steps, Side before) {
    auto [entry, isNew] = numbers.try_emplace(
        {{steps.begin(), steps.end()}, before}, states.size());
    if (isNew)
      states.push_back(entry->first);
    return entry->second;
  };

  Automaton automaton{{edges.begin(), edges.end()}, {}, {}, {}};
  for (int32_t point : automaton.classStarts)
    automaton.first.push_back(numberOf({nfa.start}, sideOf(point)));
  automaton.first.push_back(numberOf({nfa.start}, Side::Nothing));
  size_t work = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t current = 0; current < states.size(); ++current) {
    auto [from, before] = states[current];
    std::array<std::set<int>, 4> reached;
    for (Side after : {Side::Nothing, Side::Newline, Side::Word, Side::Other})
      reached[llvm::to_underlying(after)] = nfa.closure(from, before, after);
    for (int32_t point : automaton.classStarts) {
      const std::set<int> &here = reached[llvm::to_underlying(sideOf(point))];
      std::set<int> to;
      for (int index : here)
        if (const Pattern *test = nfa.steps[index].test;
            test && test->set.contains(point))
          to.insert(nfa.steps[index].next[0]);
      automaton.next.push_back(to.empty() ? -1 : numberOf(to, sideOf(point)));
      automaton.accepts.push_back(here.contains(0));
      work += here.size() + 16;
    }
    automaton.accepts.push_back(
        reached[llvm::to_underlying(Side::Nothing)].contains(0));
    if (work > maxWork)
      refuseSize();
  }
  return automaton;
}

SmallVector<Expr> automatonFor(const Node &n, StringRef pattern) {
  Automaton automaton = compileRegex(pattern);
  Type word = n.b.getI32Type();
  return {n.vectorOf<int32_t>(automaton.classStarts, word),
          n.vectorOf<int32_t>(automaton.first, word),
          n.vectorOf<int32_t>(automaton.next, word),
          n.vectorOf<uint8_t>(automaton.accepts, n.b.getI8Type())};
}

} // namespace onnxc::lower
