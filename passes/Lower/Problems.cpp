#include "passes/Lower/Problems.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace onnxc::lower {

std::string Subject::str() const {
  return formatv("{0} '{1}'{2}", kind, name,
                 detail.empty() ? "" : " (" + detail + ")");
}

void Problems::add(Problem problem) {
  if (problem.status != Status::Done)
    errors.push_back(all.size());
  all.push_back(std::move(problem));
}

SmallVector<Problem> Problems::errorsSince(size_t mark) const {
  return llvm::filter_to_vector(
      llvm::drop_begin(all, mark),
      [](const Problem &problem) { return problem.status != Status::Done; });
}

void Problems::dropSince(size_t mark) {
  while (hasErrorsSince(mark))
    errors.pop_back();
  all.erase(all.begin() + static_cast<ptrdiff_t>(mark), all.end());
}

/// Messages that differ only in the shapes that they quote have one cause.
static std::string causeOf(const Problem &problem) {
  std::string cause = problem.subject.kind + problem.subject.detail;
  int64_t depth = 0;
  for (char c : problem.message) {
    depth += (c == '[') - (c == ']');
    if (depth <= 0)
      cause += c;
  }
  return cause;
}

void Problems::report() const {
  llvm::MapVector<std::string, SmallVector<const Problem *>,
                  std::map<std::string, unsigned>>
      byCause;
  for (const Problem &problem : all)
    byCause[causeOf(problem)].push_back(&problem);
  for (const auto &alike : llvm::make_second_range(byCause)) {
    const Problem &first = *alike.front();
    auto locations = llvm::map_to_vector(
        alike, [](const Problem *each) { return each->subject.location; });
    InFlightDiagnostic diagnostic =
        first.status == Status::Done
            ? emitWarning(first.subject.location)
            : onnxc::report(
                  FusedLoc::get(first.subject.location.getContext(), locations),
                  first.status);
    diagnostic << first.str();
    if (alike.size() > 1)
      diagnostic << " (the first of " << alike.size() << " such "
                 << first.subject.kind << "s)";
  }
}

} // namespace onnxc::lower
