include "mlir/Pass/PassBase.td"

class ModelPass<string name> : Pass<name, "::mlir::ModuleOp">;

// The Driver makes these with a Target, through the functions in Passes.h.
class TargetPass<string name> : ModelPass<name> {
  let constructor = "(see Passes.h)";
}

def ConvertVersions : ModelPass<"convert-versions"> {
  let summary = "Upgrade each node to the newest opset, and infer its types";
  let description = [{
    A node goes up one definition at a time, from its own opset and with the
    types of its own inputs. All nodes that are invalid or unsupported are
    reported in one run.

    ```mlir
    %y = onnx.node "Unsqueeze" v11 (%x) {axes = array<i64: 0>}
    ```
    becomes
    ```mlir
    %axes = onnx.initializer dense<0> : tensor<1xi64>
    %y = onnx.node "Unsqueeze" v27 (%x, %axes)
    ```
  }];
}

def LowerOnnx : ModelPass<"lower-onnx"> {
  let summary = "Lower nodes of the newest opset to the graph dialect";
  let description = [{
    Small tensors are evaluated on the way, symbolically where they hold sizes,
    so the arithmetic that feeds a Reshape ends up in the reshape's type.
  }];
}

def CleanUp : ModelPass<"clean-up"> {
  let summary = "Remove dead code, common subexpressions and repeated checks";
}

def Fuse : ModelPass<"fuse"> {
  let summary = "Find heavy ops that exporters spell as chains of small ones";
  let description = [{
    `(x - mean(x)) / sqrt(mean((x - mean(x))^2) + e)` becomes `graph.normalize`.
  }];
}

def HoistPointwise : ModelPass<"hoist-pointwise"> {
  let summary = "Move pointwise ops above views, to join their producer's kernel";
  let description = [{
    `transpose(matmul(a, b)) * 0.125` becomes `transpose(matmul(a, b) * 0.125)`.
  }];
}

def ChooseStrategies : TargetPass<"choose-strategies"> {
  let summary = "Give each heavy op a strategy of the target, or decompose it";
  let description = [{
    Of the strategies whose condition holds, the one of highest priority wins.
    With none, the op is written out in the general primitives.
  }];
}

def GroupKernels : TargetPass<"group-kernels"> {
  let summary = "Gather ops into the groups that become kernels";
  let description = [{
    A group has at most one heavy op or reduction, the pointwise ops that follow
    it, and, where its strategy allows, those that precede it.
  }];
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Put more than one op in a group">
  ];
  let dependentDialects = ["::onnxc::plan::PlanDialect"];
}

def AssignLayouts : TargetPass<"assign-layouts"> {
  let summary = "Choose the order of each result's axes in memory";
  let description = [{
    A `plan.copy` is added where a strategy, a reshape or an output of the model
    needs a layout that its tensor does not have.
  }];
}

def Bufferize : TargetPass<"bufferize"> {
  let summary = "Turn groups into launches of kernels on buffers";
  let description = [{
    Views become strides and offsets, constants become weights packed as their
    strategies ask, results become arguments, and equal kernels become one.
  }];
}

def PlanMemory : ModelPass<"plan-memory"> {
  let summary = "Give each buffer a place in the arena or among the weights";
  let description = [{
    Buffers that are never alive at the same time share memory.
  }];
}
