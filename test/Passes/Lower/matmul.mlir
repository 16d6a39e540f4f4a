// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4], f32>
!w = !graph.tensor<[6, 4], f32>
!bias = !graph.tensor<[6], f32>
!vector = !graph.tensor<[4], f32>
!free = !graph.tensor<[k, 6], f32>
!heads = !graph.tensor<[2, n, 4], f32>

// CHECK-LABEL: @the_bias_of_gemm_is_a_pointwise_op
// CHECK-NEXT: %[[W:.*]] = graph.transpose %arg1 [1, 0]
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul %arg0, %[[W]]
// CHECK: graph.add %[[PRODUCT]]
func.func @the_bias_of_gemm_is_a_pointwise_op(%x: !x, %w: !w, %bias: !bias) -> !u {
  %y = onnx.node "Gemm" v27 (%x, %w, %bias) {transB = 1} : (!x, !w, !bias) -> !u
  return %y : !u
}

// Nothing proves that k is 4, so the run checks it.
// CHECK-LABEL: @a_vector_is_one_row
// CHECK: graph.require equal
// CHECK: graph.matmul {{.*}} -> !graph.tensor<[1, 6], f32>
// CHECK-NEXT: graph.reshape {{.*}} -> !graph.tensor<[6], f32>
func.func @a_vector_is_one_row(%x: !vector, %w: !free) -> !u {
  %y = onnx.node "MatMul" v27 (%x, %w) : (!vector, !free) -> !u
  return %y : !u
}

// CHECK-LABEL: @einsum_is_a_product_of_views
// CHECK: graph.transpose %arg1 [0, 2, 1]
// CHECK: graph.matmul {{.*}} -> !graph.tensor<[2, n, n], f32>
func.func @einsum_is_a_product_of_views(%q: !heads, %k: !heads) -> !u {
  %y = onnx.node "Einsum" v27 (%q, %k) {equation = "hid,hjd->hij"} : (!heads, !heads) -> !u
  return %y : !u
}
