// RUN: onnxc-opt %s --choose-strategies --group-kernels --assign-layouts | FileCheck %s

!x = !graph.tensor<[1, 8, 4, 4], f32>
!w = !graph.tensor<[1, 8, 8, 1, 1], f32>

// CHECK-LABEL: @channels_last_spreads_and_ends_at_the_output
// CHECK: plan.copy %arg0 order [0, 2, 3, 1]
// CHECK: plan.group {{.*}} order [0, 2, 3, 1]
// CHECK: graph.conv
// CHECK-NOT: plan.copy
// CHECK: plan.group {{.*}} order [0, 2, 3, 1]
// CHECK: graph.pool max
// CHECK-NOT: plan.copy
// CHECK: graph.conv
// CHECK: plan.copy {{.*}} order [0, 1, 2, 3]
func.func @channels_last_spreads_and_ends_at_the_output(%x: !x) -> !x {
  %w = graph.constant dense<1.0> : tensor<1x8x8x1x1xf32> -> !w
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0] : (!x, !w) -> !x
  %1 = graph.pool max %0 window [3, 3] strides [1, 1] dilations [1, 1] pads [1, 1] : (!x) -> !x
  %2 = graph.conv %1, %w strides [1, 1] dilations [1, 1] pads [0, 0] : (!x, !w) -> !x
  return %2 : !x
}

!p = !graph.tensor<[3, s, s], f32>
!v = !graph.tensor<[3, s, 8], f32>
!t = !graph.tensor<[s, 3, 8], f32>
!y = !graph.tensor<[s, 24], f32>

// CHECK-LABEL: @heads_are_written_where_the_reshape_wants_them
// CHECK: plan.group {{.*}} order [1, 0, 2]
// CHECK-NOT: plan.copy
func.func @heads_are_written_where_the_reshape_wants_them(%p: !p, %v: !v) -> !y {
  %0 = graph.matmul %p, %v : (!p, !v) -> !v
  %1 = graph.transpose %0 [1, 0, 2] : (!v) -> !t
  %2 = graph.reshape %1 : (!t) -> !y
  return %2 : !y
}

!q = !graph.tensor<[3, 40, 16], f32>
!rows = !graph.tensor<[40, 40, 3], f32>
!bias = !graph.tensor<[3, 40, 40], f32>

// CHECK-LABEL: @layers_share_a_copy_of_their_position_bias
// CHECK: plan.copy {{.*}} order [0, 1, 2]
// CHECK-NOT: plan.copy
func.func @layers_share_a_copy_of_their_position_bias(%q: !q, %rows: !rows) -> !q {
  %bias = graph.transpose %rows [2, 0, 1] : (!rows) -> !bias
  %0 = graph.attention %q, %q, %q bias %bias {scale = 0.25, fill = 0.0} : (!q, !q, !q, !bias) -> !q
  %1 = graph.attention %0, %q, %q bias %bias {scale = 0.25, fill = 0.0} : (!q, !q, !q, !bias) -> !q
  return %1 : !q
}
