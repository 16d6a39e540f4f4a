// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[1, n, 32], f32>
!row = !graph.tensor<[32], f32>
!codes = !graph.tensor<[8, 1, 16], ui8>
!scales = !graph.tensor<[8], f32>

// CHECK-LABEL: @bias_gelu
// CHECK: graph.activate gelu
func.func @bias_gelu(%x: !x, %bias: !row) -> !u {
  %y = onnx.node "com.microsoft":"BiasGelu" v1 (%x, %bias) : (!x, !row) -> !u
  return %y : !u
}

// CHECK-LABEL: @multi_head_attention
// CHECK: graph.attention {{.*}}scale = 2.500000e-01{{.*}} -> !graph.tensor<[1, 2, n, 16], f32>
// CHECK: graph.reshape {{.*}} -> !graph.tensor<[1, n, 32], f32>
func.func @multi_head_attention(%x: !x) -> !u {
  %y = onnx.node "com.microsoft":"MultiHeadAttention" v1 (%x, %x, %x)
      {num_heads = 2} : (!x, !x, !x) -> !u
  return %y : !u
}

// CHECK-LABEL: @four_bit_weights_stay_packed
// CHECK: graph.block_matmul %arg0, {{.*}}bits = 4 {{.*}}!graph.tensor<[16, 8], ui8>
func.func @four_bit_weights_stay_packed(%x: !x, %codes: !codes, %scales: !scales) -> !u {
  %y = onnx.node "com.microsoft":"MatMulNBits" v1 (%x, %codes, %scales)
      {K = 32, N = 8, block_size = 32} : (!x, !codes, !scales) -> !u
  return %y : !u
}
