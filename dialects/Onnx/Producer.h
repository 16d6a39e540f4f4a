// What the producer of a file decides.
//
// For a few nodes the standard's text has one answer, and ONNX Runtime another.
// Exporters are tested against ONNX Runtime, so theirs is its answer, and that
// is the default. Files that ONNX itself writes mean the text's.

#pragma once

#include "dialects/Onnx/Ops.h"
#include "mlir/IR/BuiltinOps.h"

namespace onnxc::onnx {

inline void noteProducer(ModuleOp module, StringRef producer) {
  if (producer == "backend-test")
    module->setAttr(followsTextAttr, UnitAttr::get(module.getContext()));
}

/// False for null.
inline bool followsText(Operation *node) {
  auto module = node ? node->getParentOfType<ModuleOp>() : nullptr;
  return module && module->hasAttr(followsTextAttr);
}

} // namespace onnxc::onnx
