// RUN: onnxc-opt %s --fold-constants | FileCheck %s

!t = !graph.tensor<[2, 2], f32>

// The product is folded, and the view of it stays.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.constant dense<{{\[\[}}7.000000e+00, 1.000000e+01], [1.500000e+01, 2.200000e+01]]>
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.add
func.func @main(%x: !t) -> !t {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !t
  %square = graph.matmul %w, %w : (!t, !t) -> !t
  %turned = graph.transpose %square [1, 0] : (!t) -> !t
  %y = graph.add %x, %turned : !t
  return %y : !t
}
