// RUN: onnxc-opt %s --hoist-pointwise --clean-up | FileCheck %s

!a = !graph.tensor<[n, 8], f32>
!b = !graph.tensor<[8, n], f32>

// CHECK-LABEL: @a_scale_moves_above_a_transpose
// CHECK: graph.exp
// CHECK: graph.mul {{.*}} : !graph.tensor<[n, 8], f32>
// CHECK: graph.transpose
func.func @a_scale_moves_above_a_transpose(%x: !a) -> !b {
  %e = graph.exp %x : !a
  %t = graph.transpose %e [1, 0] : (!a) -> !b
  %half = graph.literal 0.5 : f32 -> !b
  %y = graph.mul %t, %half : !b
  return %y : !b
}

// CHECK-LABEL: @not_if_the_view_has_another_user
// CHECK: graph.transpose
// CHECK: graph.neg
func.func @not_if_the_view_has_another_user(%x: !a) -> (!b, !b) {
  %e = graph.exp %x : !a
  %t = graph.transpose %e [1, 0] : (!a) -> !b
  %y = graph.neg %t : !b
  return %y, %t : !b, !b
}

!w = !graph.tensor<[8, 8], f32>
!flat = !graph.tensor<[8*n], f32>

// CHECK-LABEL: @a_residual_joins_its_projection
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul
// CHECK-NEXT: %[[SKIP:.*]] = graph.reshape %arg2
// CHECK-NEXT: %[[SUM:.*]] = graph.add %[[PRODUCT]], %[[SKIP]]
// CHECK-NEXT: graph.reshape %[[SUM]]
func.func @a_residual_joins_its_projection(%x: !a, %w: !w, %skip: !flat) -> !flat {
  %product = graph.matmul %x, %w : (!a, !w) -> !a
  %flat = graph.reshape %product : (!a) -> !flat
  %y = graph.add %flat, %skip : !flat
  return %y : !flat
}

// Rearranging the other operand might cost a copy.
// CHECK-LABEL: @not_behind_other_ops
// CHECK: graph.add {{.*}} : !graph.tensor<[8*n], f32>
func.func @not_behind_other_ops(%x: !a, %skip: !flat) -> !flat {
  %e = graph.exp %x : !a
  %flat = graph.reshape %e : (!a) -> !flat
  %y = graph.add %flat, %skip : !flat
  return %y : !flat
}
