// RUN: onnxc-opt %s --choose-strategies --group-kernels | FileCheck %s
// RUN: onnxc-opt %s --choose-strategies --group-kernels=fuse=false | FileCheck %s --check-prefix=ALONE

!t = !graph.tensor<[8, 8], f32>

// ALONE-COUNT-6: plan.group

// What lies between two anchors is the first one's epilogue.
// CHECK-LABEL: @main
// CHECK: plan.group
// CHECK: graph.neg
// CHECK: plan.group
// CHECK: graph.matmul
// CHECK-NEXT: graph.add
// CHECK-NEXT: graph.exp
// CHECK: plan.group
// CHECK: graph.softmax
// CHECK-NEXT: graph.sqrt
// CHECK-NOT: plan.group
func.func @main(%x: !t) -> !t {
  %0 = graph.neg %x : !t
  %1 = graph.matmul %0, %x : (!t, !t) -> !t
  %2 = graph.add %1, %0 : !t
  %3 = graph.exp %2 : !t
  %4 = graph.softmax %3 along 1 : (!t) -> !t
  %5 = graph.sqrt %4 : !t
  return %5 : !t
}
