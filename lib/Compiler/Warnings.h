// One warning for each cause, however many nodes have it.

#pragma once

#include "lib/Support/Error.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace onnxc {

/// Collects the warnings of a context while it lives, and then passes on each
/// distinct text once, with the count of the places that it was about.
class GroupedWarnings {
public:
  GroupedWarnings(MLIRContext &context, std::function<void(StringRef)> print);
  GroupedWarnings(const GroupedWarnings &) = delete;
  GroupedWarnings &operator=(const GroupedWarnings &) = delete;
  ~GroupedWarnings();

private:
  std::function<void(StringRef)> print;
  std::map<std::string, llvm::SetVector<Location>> places;
  ScopedDiagnosticHandler handler;
};

} // namespace onnxc
