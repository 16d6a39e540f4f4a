// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4], f32>
!bytes = !graph.tensor<[n, 4], ui8>

// (x - zero) * scale, with the difference in integers
// CHECK-LABEL: @dequantize
// CHECK-NEXT: graph.cast %arg0 {{.*}} i32>
// CHECK: graph.sub
// CHECK-NEXT: graph.cast {{.*}} f32>
// CHECK: graph.mul
func.func @dequantize(%x: !bytes) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %zero = onnx.initializer dense<3> : tensor<ui8> -> !u
  %y = onnx.node "DequantizeLinear" v27 (%x, %scale, %zero) : (!bytes, !u, !u) -> !u
  return %y : !u
}

// saturate(round(x / scale) + zero)
// CHECK-LABEL: @quantize
// CHECK: graph.div %arg0
// CHECK: graph.round
// CHECK: graph.add
// CHECK: graph.literal 2.550000e+02
// CHECK-NEXT: graph.min
// CHECK-NEXT: graph.cast {{.*}} ui8>
func.func @quantize(%x: !x) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %zero = onnx.initializer dense<3> : tensor<ui8> -> !u
  %y = onnx.node "QuantizeLinear" v27 (%x, %scale, %zero) : (!x, !u, !u) -> !u
  return %y : !u
}
