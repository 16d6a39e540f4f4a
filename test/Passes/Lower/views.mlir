// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4, 6], f32>
!column = !graph.tensor<[n, 1], f32>

// CHECK-LABEL: @transpose_reverses_by_default
// CHECK-NEXT: graph.transpose %arg0 [2, 1, 0]
func.func @transpose_reverses_by_default(%x: !x) -> !u {
  %y = onnx.node "Transpose" v27 (%x) : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @flatten
// CHECK-NEXT: graph.reshape %arg0 {{.*}} -> !graph.tensor<[4*n, 6], f32>
func.func @flatten(%x: !x) -> !u {
  %y = onnx.node "Flatten" v27 (%x) {axis = 2} : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @reshape_copies_and_infers_sizes
// CHECK: graph.reshape %arg0 {{.*}} -> !graph.tensor<[n, 24], f32>
func.func @reshape_copies_and_infers_sizes(%x: !x) -> !u {
  %shape = onnx.initializer dense<[0, -1]> : tensor<2xi64> -> !u
  %y = onnx.node "Reshape" v27 (%x, %shape) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_slice_is_clamped_to_a_free_size
// CHECK-NEXT: graph.slice %arg0 from [0, 0, 0] by [1, 1, 1] {{.*}} -> !graph.tensor<[min(n, 5), 4, 6], f32>
func.func @a_slice_is_clamped_to_a_free_size(%x: !x) -> !u {
  %start = onnx.initializer dense<[0]> : tensor<1xi64> -> !u
  %end = onnx.initializer dense<[5]> : tensor<1xi64> -> !u
  %y = onnx.node "Slice" v27 (%x, %start, %end) : (!x, !u, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @split
// CHECK-NEXT: graph.slice %arg0 from [0, 0, 0] {{.*}} -> !graph.tensor<[n, 4, 3], f32>
// CHECK-NEXT: graph.slice %arg0 from [0, 0, 3] {{.*}} -> !graph.tensor<[n, 4, 3], f32>
func.func @split(%x: !x) -> (!u, !u) {
  %a, %b = onnx.node "Split" v27 (%x) {axis = 2, num_outputs = 2} : (!x) -> (!u, !u)
  return %a, %b : !u, !u
}

// CHECK-LABEL: @expand
// CHECK-NEXT: graph.broadcast %arg0 {{.*}} -> !graph.tensor<[n, 7], f32>
func.func @expand(%x: !column) -> !u {
  %shape = onnx.initializer dense<[1, 7]> : tensor<2xi64> -> !u
  %y = onnx.node "Expand" v27 (%x, %shape) : (!column, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @concat_adds_free_sizes
// CHECK: graph.concat %arg0, %arg0 along 0 {{.*}} -> !graph.tensor<[2*n, 4, 6], f32>
func.func @concat_adds_free_sizes(%x: !x) -> !u {
  %y = onnx.node "Concat" v27 (%x, %x) {axis = -3} : (!x, !x) -> !u
  return %y : !u
}
