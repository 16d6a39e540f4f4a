// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4, 6], f32>

// CHECK-LABEL: @the_reduced_axes_go_in_a_reshape
// CHECK-NEXT: graph.reduce sum %arg0 over [2] {{.*}} -> !graph.tensor<[n, 4, 1], f32>
// CHECK-NEXT: graph.reshape {{.*}} -> !graph.tensor<[n, 4], f32>
func.func @the_reduced_axes_go_in_a_reshape(%x: !x) -> !u {
  %axes = onnx.initializer dense<[-1]> : tensor<1xi64> -> !u
  %y = onnx.node "ReduceSum" v27 (%x, %axes) {keepdims = 0} : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_mean_divides_by_a_free_size
// CHECK-DAG: graph.reduce sum %arg0 over [0]
// CHECK-DAG: graph.sizes [n]
// CHECK: graph.div
func.func @a_mean_divides_by_a_free_size(%x: !x) -> !u {
  %axes = onnx.initializer dense<[0]> : tensor<1xi64> -> !u
  %y = onnx.node "ReduceMean" v27 (%x, %axes) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @cumsum_is_a_scan_along_the_middle_of_three_axes
// CHECK: graph.scan sum {{.*}} -> !graph.tensor<[4*n, 6, 1], f32>
func.func @cumsum_is_a_scan_along_the_middle_of_three_axes(%x: !x) -> !u {
  %axis = onnx.initializer dense<2> : tensor<i64> -> !u
  %y = onnx.node "CumSum" v27 (%x, %axis) : (!x, !u) -> !u
  return %y : !u
}
