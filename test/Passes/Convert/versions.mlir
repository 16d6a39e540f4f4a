// RUN: onnxc-opt %s --inline-and-convert | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 3, 4], f32>

// CHECK-LABEL: @attribute_becomes_input
// CHECK: %[[AXES:.*]] = onnx.initializer dense<0>
// CHECK: "Unsqueeze" v27 (%arg0, %[[AXES]]) {{.*}} -> !graph.tensor<[1, n, 3, 4], f32>
func.func @attribute_becomes_input(%x: !x) -> !u {
  %y = onnx.node "Unsqueeze" v11 (%x) {axes = array<i64: 0>} : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @old_softmax_flattens
// CHECK: "Flatten" {{.*}} -> !graph.tensor<[n, 12], f32>
// CHECK: "Softmax" v27
// CHECK: "Reshape" {{.*}} -> !graph.tensor<[n, 3, 4], f32>
func.func @old_softmax_flattens(%x: !x) -> !u {
  %y = onnx.node "Softmax" v11 (%x) : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @but_not_along_the_last_axis
// CHECK-NEXT: "Softmax" v27 (%arg0) {axis = 2 : i64}
func.func @but_not_along_the_last_axis(%x: !x) -> !u {
  %y = onnx.node "Softmax" v11 (%x) {axis = 2} : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @old_defaults_are_kept
// CHECK: "Selu" v27 (%arg0) {alpha = 1.673200e+00 : f32, gamma = 1.050700e+00 : f32}
func.func @old_defaults_are_kept(%x: !x) -> !u {
  %y = onnx.node "Selu" v1 (%x) {consumed_inputs = array<i64: 0>} : (!x) -> !u
  return %y : !u
}
