// Describes a model's state to the runtime.

#pragma once

#include "lib/Artifact/SizeTable.h"
#include "lib/Report/Summary.h"

namespace onnxc {

/// An `onnxc_state_layout`.
Datum describeState(ConstantData &data, SizeTable &sizes, func::FuncOp model,
                    const Summary &summary);

} // namespace onnxc
