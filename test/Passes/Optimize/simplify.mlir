// RUN: onnxc-opt %s --simplify | FileCheck %s

!t = !graph.tensor<[n], f32>

// CHECK-LABEL: @main
// CHECK-NEXT: %[[ZERO:.*]] = graph.literal
// CHECK-NEXT: graph.sub %[[ZERO]], %arg0
func.func @main(%x: !t) -> !t {
  %zero = graph.literal 0.0 : f32 -> !t
  %same = graph.add %zero, %x : !t
  %wide = graph.cast %same : !t to !graph.tensor<[n], f64>
  %back = graph.cast %wide : !graph.tensor<[n], f64> to !t
  %y = graph.sub %zero, %back : !t
  return %y : !t
}
