// The `onnxc_model` of include/onnxc/runtime.h, which describes an artifact to
// the program that uses it.

#pragma once

#include "lib/Artifact/ConstantData.h"
#include "lib/Report/Summary.h"
#include "targets/CPU/Machine.h"

namespace onnxc {

Datum describeModel(ConstantData &data, StringRef name, const Summary &summary,
                    ArrayRef<cpu::Machine> machines);

} // namespace onnxc
