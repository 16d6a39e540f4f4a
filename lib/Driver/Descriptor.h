// Makes a generated program into a whole artifact.

#pragma once

#include "lib/Driver/Summary.h"

namespace onnxc {

/// Adds the `onnxc_model` that describes the program, an empty section for its
/// weights and the runtime. Only `NAME_model` stays visible.
void completeProgram(llvm::Module &program, StringRef name,
                     const Summary &summary, const cpu::Machine &machine,
                     int64_t slotCount);

} // namespace onnxc
