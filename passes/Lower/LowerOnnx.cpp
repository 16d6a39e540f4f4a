#include "dialects/Onnx/Producer.h"
#include "passes/Lower/Walk.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_LOWERONNX
#include "passes/Passes.h.inc"

namespace {
struct LowerOnnx : impl::LowerOnnxBase<LowerOnnx> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      lower::Walk walk(model);
      if (failed(walk.run()))
        return signalPassFailure();
      walk.commit();
    }
    getOperation()->removeAttr(onnx::followsTextAttr);
  }
};
} // namespace

} // namespace onnxc
