// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[4], f32>

// CHECK-LABEL: @equal_draws_are_not_merged
// CHECK-COUNT-2: graph.call impure
func.func @equal_draws_are_not_merged(%x: !x) -> !u {
  %a = onnx.node "RandomUniformLike" v27 (%x) : (!x) -> !u
  %b = onnx.node "RandomUniformLike" v27 (%x) : (!x) -> !u
  %y = onnx.node "Sub" v27 (%a, %b) : (!u, !u) -> !u
  return %y : !u
}
