// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[1, 4, 9, 9], f32>
!filter = !graph.tensor<[6, 2, 3, 3], f32>
!up = !graph.tensor<[4, 6, 2, 2], f32>
!free = !graph.tensor<[1, 4, n], f32>

// CHECK-LABEL: @a_filter_gets_an_axis_of_groups
// CHECK-NEXT: %[[W:.*]] = graph.reshape %arg1 {{.*}} -> !graph.tensor<[2, 3, 2, 3, 3], f32>
// CHECK-NEXT: graph.conv %arg0, %[[W]] strides [2, 2] dilations [1, 1] pads [0, 0]
// CHECK-SAME: -> !graph.tensor<[1, 6, 4, 4], f32>
func.func @a_filter_gets_an_axis_of_groups(%x: !x, %w: !filter) -> !u {
  %y = onnx.node "Conv" v27 (%x, %w) {group = 2, strides = array<i64: 2, 2>} : (!x, !filter) -> !u
  return %y : !u
}

// CHECK-LABEL: @auto_pad_becomes_padding
// CHECK-NEXT: graph.pool max %arg0 window [2, 3] {{.*}} pads [1, 1]
func.func @auto_pad_becomes_padding(%x: !x) -> !u {
  %y = onnx.node "MaxPool" v27 (%x)
      {kernel_shape = array<i64: 2, 3>, auto_pad = "SAME_LOWER"} : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @an_average_is_a_sum_and_a_division
// CHECK: graph.pool sum %arg0 {{.*}} -> !graph.tensor<[1, 4, floordiv(n, 2)], f32>
// CHECK: graph.div
func.func @an_average_is_a_sum_and_a_division(%x: !free) -> !u {
  %y = onnx.node "AveragePool" v27 (%x)
      {kernel_shape = array<i64: 2>, strides = array<i64: 2>} : (!free) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_transposed_convolution_is_a_convolution
// CHECK: graph.conv
// CHECK: return {{.*}} : !graph.tensor<[1, 6, 18, 18], f32>
func.func @a_transposed_convolution_is_a_convolution(%x: !x, %w: !up) -> !u {
  %y = onnx.node "ConvTranspose" v27 (%x, %w) {strides = array<i64: 2, 2>} : (!x, !up) -> !u
  return %y : !u
}
