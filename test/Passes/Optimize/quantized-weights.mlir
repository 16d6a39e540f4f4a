// RUN: onnxc-opt %s --lower-onnx --simplify --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

!u = !onnx.unknown
!x = !graph.tensor<[n, 256], f32>

// CHECK-LABEL: @weights_in_blocks
// CHECK: graph.block_matmul %arg0, {{.*}} bits = 8 {{.*}}[256, 128], ui8>, !graph.tensor<[8, 128], f32>)
// TRACE: quantized-weights: 1 match
func.func @weights_in_blocks(%x: !x) -> !u {
  %w = onnx.initializer dense<7> : tensor<256x128xi8> -> !u
  %scales = onnx.initializer dense<0.5> : tensor<8x128xf32> -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scales) {axis = 0, block_size = 32} : (!u, !u) -> !u
  %y = onnx.node "MatMul" v27 (%x, %b) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @small_weights_are_left_for_folding
// CHECK: graph.matmul
func.func @small_weights_are_left_for_folding(%x: !x) -> !u {
  %w = onnx.initializer dense<7> : tensor<256x8xi8> -> !u
  %scale = onnx.initializer dense<0.5> : tensor<f32> -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scale) : (!u, !u) -> !u
  %y = onnx.node "MatMul" v27 (%x, %b) : (!x, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_last_block_that_is_short
// CHECK: graph.matmul
// TRACE: the weights are not in whole blocks along the depth
func.func @a_last_block_that_is_short(%x: !x) -> !u {
  %w = onnx.initializer dense<7> : tensor<256x128xi8> -> !u
  %scales = onnx.initializer dense<0.5> : tensor<3x128xf32> -> !u
  %b = onnx.node "DequantizeLinear" v27 (%w, %scales) {axis = 0, block_size = 100} : (!u, !u) -> !u
  %y = onnx.node "MatMul" v27 (%x, %b) : (!x, !u) -> !u
  return %y : !u
}
