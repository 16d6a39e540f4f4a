// RUN: onnxc-opt %s --lower-onnx --simplify --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

// The inputs are ONNX nodes, since one DequantizeLinear is five graph ops.

!u = !onnx.unknown
!x = !graph.tensor<[n, 80], ui8>

//===--- integer-products and requantization ------------------------------===//

// The zero point and both scales move behind the product, and the division of
// QuantizeLinear becomes a multiplication.
// CHECK-LABEL: @product_of_bytes
// CHECK: %[[SUMS:.*]] = graph.matmul %arg0, {{.*}}[80, 4], i8>) -> !graph.tensor<[n, 4], i32>
// CHECK: graph.sub %[[SUMS]]
// CHECK: graph.literal 2.500000e-01
// CHECK-NOT: graph.div
// CHECK: graph.round
// TRACE: integer-products: 1 match
// TRACE: requantization: 1 match
func.func @product_of_bytes(%x: !x) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %zero = onnx.initializer dense<3> : tensor<ui8> -> !u
  %w = onnx.initializer dense<7> : tensor<80x4xi8> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale, %zero) : (!x, !u, !u) -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scale) : (!u, !u) -> !u
  %product = onnx.node "MatMul" v27 (%a, %b) : (!u, !u) -> !u
  %y = onnx.node "QuantizeLinear" v27 (%product, %scale, %zero) : (!u, !u, !u) -> !u
  return %y : !u
}

!floats = !graph.tensor<[n, 80], f32>

// CHECK-LABEL: @a_lone_quantization_keeps_its_division
// CHECK: graph.div
func.func @a_lone_quantization_keeps_its_division(%x: !floats) -> !u {
  %scale = onnx.initializer dense<0.1> : tensor<f32> -> !u
  %y = onnx.node "QuantizeLinear" v27 (%x, %scale) : (!floats, !u) -> !u
  return %y : !u
}

!scales = !graph.tensor<[80], f32>

// CHECK-LABEL: @a_scale_for_each_term
// CHECK: graph.matmul {{.*}} -> !graph.tensor<[n, 4], f32>
// TRACE: a scale or a zero point varies within a sum
func.func @a_scale_for_each_term(%x: !x, %scales: !scales) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %w = onnx.initializer dense<7> : tensor<80x4xi8> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scales) : (!x, !scales) -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scale) : (!u, !u) -> !u
  %y = onnx.node "MatMul" v27 (%a, %b) : (!u, !u) -> !u
  return %y : !u
}

!long = !graph.tensor<[n, 40000], ui8>

// Only its weights stay quantized.
// CHECK-LABEL: @a_very_long_sum
// CHECK: graph.block_matmul {{.*}} -> !graph.tensor<[n, 2], f32>
// TRACE: the sums might not fit into 32 bits
func.func @a_very_long_sum(%x: !long) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %w = onnx.initializer dense<7> : tensor<40000x2xi8> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale) : (!long, !u) -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scale) : (!u, !u) -> !u
  %y = onnx.node "MatMul" v27 (%a, %b) : (!u, !u) -> !u
  return %y : !u
}

!nibbles = !graph.tensor<[80, 4], i4>

// CHECK-LABEL: @four_bits
// CHECK: graph.matmul {{.*}} -> !graph.tensor<[n, 4], f32>
// TRACE: an operand has fewer than eight bits
func.func @four_bits(%x: !x, %w: !nibbles) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale) : (!x, !u) -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scale) : (!nibbles, !u) -> !u
  %y = onnx.node "MatMul" v27 (%a, %b) : (!u, !u) -> !u
  return %y : !u
}

!w = !graph.tensor<[80, 4], i8>

// No kernel for bytes takes weights that are an input. A sum of 80 terms is
// exact in f32.
// CHECK-LABEL: @short_sums_of_two_inputs
// CHECK: %[[SUMS:.*]] = graph.matmul {{.*}} -> !graph.tensor<[n, 4], f32>
// CHECK-NEXT: graph.cast %[[SUMS]] {{.*}} to !graph.tensor<[n, 4], i32>
// TRACE: integer-products: 1 match
func.func @short_sums_of_two_inputs(%x: !x, %w: !w) -> !u {
  %y = onnx.node "MatMulInteger" v27 (%x, %w) : (!x, !w) -> !u
  return %y : !u
}

//===--- integer-pooling --------------------------------------------------===//

!signal = !graph.tensor<[1, 4, 9], ui8>

// CHECK-LABEL: @pool_of_bytes
// CHECK-NEXT: graph.pool max %arg0 {{.*}} -> !graph.tensor<[1, 4, 8], ui8>
// CHECK: graph.mul {{.*}} : !graph.tensor<[1, 4, 8], f32>
// TRACE: integer-pooling: 1 match
func.func @pool_of_bytes(%x: !signal) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale) : (!signal, !u) -> !u
  %y = onnx.node "MaxPool" v27 (%a) {kernel_shape = array<i64: 2>} : (!u) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_negative_scale_reverses_the_order
// CHECK: graph.pool {{.*}} -> !graph.tensor<[1, 4, 8], f32>
// TRACE: the scale is not one positive number, or the zero point not one number
func.func @a_negative_scale_reverses_the_order(%x: !signal) -> !u {
  %scale = onnx.initializer dense<-0.5> : tensor<f32> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale) : (!signal, !u) -> !u
  %y = onnx.node "MaxPool" v27 (%a) {kernel_shape = array<i64: 2>} : (!u) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_dilated_window
// CHECK: graph.pool {{.*}} -> !graph.tensor<[1, 4, 7], f32>
// TRACE: a window may lie in the padding alone
func.func @a_dilated_window(%x: !signal) -> !u {
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %a = onnx.node "DequantizeLinear" v27 (%x, %scale) : (!signal, !u) -> !u
  %y = onnx.node "MaxPool" v27 (%a)
      {kernel_shape = array<i64: 2>, dilations = array<i64: 2>} : (!u) -> !u
  return %y : !u
}
