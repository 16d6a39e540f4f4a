#include "lib/Support/Error.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/SetVector.h"

namespace onnxc {

InFlightDiagnostic report(Location location, Status status) {
  InFlightDiagnostic diagnostic = emitError(location);
  diagnostic.getUnderlyingDiagnostic()->getMetadata().emplace_back(
      static_cast<int64_t>(status));
  return diagnostic;
}

Status statusOf(Diagnostic &diagnostic) {
  if (diagnostic.getMetadata().empty())
    return Status::Invalid;
  return static_cast<Status>(diagnostic.getMetadata().front().getAsInteger());
}

SmallVector<StringRef> nodeNames(Location location) {
  // The usual case needs no walk, which is slow to set up.
  if (auto named = dyn_cast<NameLoc>(location);
      named && isa<UnknownLoc>(named.getChildLoc()))
    return {named.getName().getValue()};
  llvm::SmallSetVector<StringRef, 4> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      names.insert(named.getName().getValue());
    return WalkResult::advance();
  });
  return {names.begin(), names.end()};
}

} // namespace onnxc
