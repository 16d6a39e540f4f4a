// RUN: onnxc-opt %s --group-kernels=fuse=false --order-kernels | FileCheck %s

!large = !graph.tensor<[1000], f32>
!small = !graph.tensor<[1], f32>

// Each large tensor is reduced before the other is made.
// CHECK: graph.exp
// CHECK: graph.reduce
// CHECK: graph.neg
// CHECK: graph.reduce
func.func @main(%x: !large) -> !small {
  %a = graph.exp %x : !large
  %b = graph.neg %x : !large
  %c = graph.reduce sum %a over [0] : (!large) -> !small
  %d = graph.reduce sum %b over [0] : (!large) -> !small
  %y = graph.add %c, %d : !small
  return %y : !small
}
