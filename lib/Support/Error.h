// How the compiler says that it cannot go on.
//
// Code that reads user input throws an Error, which keeps the checks of a file
// reader or an op's lowering to one line each. An exception must not unwind
// through MLIR, so a pass catches it and turns it into a diagnostic.

#pragma once

#include "lib/Support/Throw.h"
#include "mlir/IR/Diagnostics.h"

namespace onnxc {

/// Starts an error diagnostic that remembers its status.
InFlightDiagnostic report(Location location, Status status);

/// The status given to `report`; Invalid for any other diagnostic.
Status statusOf(Diagnostic &diagnostic);

/// The ONNX nodes that an op came from, as its location records them.
SmallVector<StringRef> nodeNames(Location location);

} // namespace onnxc
