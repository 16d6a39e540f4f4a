// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4], f32>
!row = !graph.tensor<[4], f32>
!ints = !graph.tensor<[n], i64>
!halves = !graph.tensor<[n], f16>

// CHECK-LABEL: @broadcasting_is_explicit
// CHECK-NEXT: graph.reshape %arg1 {{.*}} -> !graph.tensor<[1, 4], f32>
// CHECK-NEXT: %[[ROWS:.*]] = graph.broadcast {{.*}} -> !graph.tensor<[n, 4], f32>
// CHECK-NEXT: graph.add %arg0, %[[ROWS]]
func.func @broadcasting_is_explicit(%x: !x, %row: !row) -> !u {
  %y = onnx.node "Add" v27 (%x, %row) : (!x, !row) -> !u
  return %y : !u
}

// CHECK-LABEL: @an_activation_is_a_formula
// CHECK-NEXT: %[[ZERO:.*]] = graph.literal 0.0
// CHECK-NEXT: graph.max %arg0, %[[ZERO]]
func.func @an_activation_is_a_formula(%x: !x) -> !u {
  %y = onnx.node "Relu" v27 (%x) : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @gelu_starts_fused
// CHECK-NEXT: graph.activate gelu_tanh %arg0
func.func @gelu_starts_fused(%x: !x) -> !u {
  %y = onnx.node "Gelu" v27 (%x) {approximate = "tanh"} : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_square_needs_no_power
// CHECK-NEXT: graph.mul %arg0, %arg0
func.func @a_square_needs_no_power(%x: !x) -> !u {
  %two = onnx.initializer dense<2.0> : tensor<f32> -> !u
  %y = onnx.node "Pow" v27 (%x, %two) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @greater_is_less_with_its_operands_swapped
// CHECK-NEXT: graph.less %arg1, %arg0
func.func @greater_is_less_with_its_operands_swapped(%a: !ints, %b: !ints) -> !u {
  %y = onnx.node "Greater" v27 (%a, %b) : (!ints, !ints) -> !u
  return %y : !u
}

// CHECK-LABEL: @halves_are_computed_in_f32_and_rounded_once
// CHECK-NEXT: graph.cast %arg0 {{.*}} to !graph.tensor<[n], f32>
// CHECK-NEXT: graph.exp
// CHECK-NEXT: graph.neg
// CHECK-NEXT: graph.cast {{.*}} to !graph.tensor<[n], f16>
func.func @halves_are_computed_in_f32_and_rounded_once(%x: !halves) -> !u {
  %e = onnx.node "Exp" v27 (%x) : (!halves) -> !u
  %y = onnx.node "Neg" v27 (%e) : (!u) -> !u
  return %y : !u
}
