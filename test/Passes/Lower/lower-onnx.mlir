// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[batch, seq, 24], f32>

// CHECK-LABEL: @shape_arithmetic_ends_up_in_the_type
// CHECK-NEXT: graph.reshape %arg0 {{.*}} -> !graph.tensor<[batch, seq, 3, 8], f32>
// CHECK-NEXT: return
func.func @shape_arithmetic_ends_up_in_the_type(%x: !x) -> !u {
  %lead = onnx.node "Shape" v27 (%x) {end = 2} : (!x) -> !u
  %heads = onnx.initializer dense<[-1, 8]> : tensor<2xi64> -> !u
  %shape = onnx.node "Concat" v27 (%lead, %heads) {axis = 0} : (!u, !u) -> !u
  %y = onnx.node "Reshape" v27 (%x, %shape) : (!x, !u) -> !u
  return %y : !u
}

!m = !graph.tensor<[m], f32>
!n = !graph.tensor<[n], f32>

// CHECK-LABEL: @what_is_not_proved_is_checked_once
// CHECK-COUNT-2: graph.require broadcasts
// CHECK-NOT: graph.require
// CHECK: return {{.*}} : !graph.tensor<[broadcast(n, m)], f32>
func.func @what_is_not_proved_is_checked_once(%a: !m, %b: !n) -> !u {
  %sum = onnx.node "Add" v27 (%a, %b) : (!m, !n) -> !u
  %y = onnx.node "Mul" v27 (%sum, %b) : (!u, !n) -> !u
  return %y : !u
}

!a = !graph.tensor<[n, 4], f32>
!b = !graph.tensor<["n'2", 4], f32>

// CHECK-LABEL: @a_check_merges_two_dimensions
// CHECK: graph.require equal <"n'2">, <n>
// CHECK-NOT: graph.require
// CHECK-NOT: graph.broadcast
// CHECK: return {{.*}} : !graph.tensor<[n, 4], f32>
func.func @a_check_merges_two_dimensions(%a: !a, %b: !b) -> !u {
  graph.require equal <"n'2">, <n> else "they differ"
  %y = onnx.node "Add" v27 (%a, %b) : (!a, !b) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_node_is_copied_for_each_rank
// CHECK: graph.if
// CHECK: graph.softmax {{.*}}[4], f32>
// CHECK: } else {
// CHECK: graph.softmax {{.*}}[n, 4], f32>
// CHECK: graph.call {{.*}}"box"
func.func @a_node_is_copied_for_each_rank(%a: !a) -> !u {
  %t = onnx.node "Squeeze" v27 (%a) : (!a) -> !u
  %y = onnx.node "Softmax" v27 (%t) : (!u) -> !u
  return %y : !u
}
