// RUN: onnxc-opt %s --place-on-devices | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: onnxc-opt %s --place-on-devices=allowance=20000 2>&1 | FileCheck %s --check-prefixes=CHECK,SOME
// RUN: onnxc-opt %s --place-on-devices --choose-strategies | FileCheck %s --check-prefix=CHOSEN

!x = !graph.tensor<[8, 64], f32>
!w = !graph.tensor<[64, 64], f32>

// SOME: warning: the CPU runs a node, which the GPU's budget has no room for
// CHECK-LABEL: func.func @the_gpu_takes_one_stretch
// CHECK: graph.matmul {{.*}} {plan.device = #plan.device<"cuda">}
// ALL: graph.matmul {{.*}} {plan.device = #plan.device<"cuda">}
// SOME-NOT: plan.device
// CHECK: return
// CHOSEN-COUNT-2: #plan.strategy<"cuda.matmul.tiles"(rows = 32, columns = 32)>
func.func @the_gpu_takes_one_stretch(%x: !x) -> !x {
  %u = graph.constant dense<1.0> : tensor<64x64xf32> -> !w
  %v = graph.constant dense<2.0> : tensor<64x64xf32> -> !w
  %h = graph.matmul %x, %u : (!x, !w) -> !x
  %y = graph.matmul %h, %v : (!x, !w) -> !x
  return %y : !x
}
