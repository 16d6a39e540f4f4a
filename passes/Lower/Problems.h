// What a walk has found wrong with a model. It is kept until the walk is over,
// so that a branch can take its problems back, and each cause is told once.

#pragma once

#include "lib/Support/Error.h"

namespace onnxc::lower {

/// A node, an input or an initializer.
struct Subject {
  Location location;
  /// As in `node`, `'conv1'` and `Conv, opset 11`. The last may be empty.
  std::string kind, name, detail = "";

  std::string str() const;
};

struct Problem {
  Subject subject;
  /// `Done` for a warning.
  Status status;
  std::string message;

  std::string str() const { return subject.str() + ": " + message; }
};

class Problems {
public:
  void add(Problem problem);
  /// A position in the list.
  size_t mark() const { return all.size(); }
  bool hasErrorsSince(size_t mark) const {
    return !errors.empty() && errors.back() >= mark;
  }
  SmallVector<Problem> errorsSince(size_t mark) const;
  void dropSince(size_t mark);

  /// Emits a diagnostic for each cause, with the number of its subjects.
  void report() const;

private:
  std::vector<Problem> all;
  std::vector<size_t> errors;
};

} // namespace onnxc::lower
