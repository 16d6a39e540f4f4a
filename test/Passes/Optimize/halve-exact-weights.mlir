// RUN: onnxc-opt %s --lower-onnx --fold-constants --halve-exact-weights | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[1, 256], f32>

// CHECK-LABEL: @exact
// CHECK: graph.widen {{.*}}[256, 256], bf16>
func.func @exact(%x: !x) -> !u {
  %w = onnx.initializer dense<0.75> : tensor<256x256xf32> -> !u
  %y = onnx.node "MatMul" v27 (%x, %w) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @inexact
// CHECK-NOT: f16
func.func @inexact(%x: !x) -> !u {
  %w = onnx.initializer dense<0.1> : tensor<256x256xf32> -> !u
  %y = onnx.node "MatMul" v27 (%x, %w) : (!x, !u) -> !u
  return %y : !u
}
