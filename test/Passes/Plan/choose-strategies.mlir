// RUN: onnxc-opt %s --choose-strategies --cpu=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: onnxc-opt %s --choose-strategies --cpu=x86-64-v4 | FileCheck %s --check-prefixes=CHECK,AVX512

!x = !graph.tensor<[120, 768], f32>
!w = !graph.tensor<[768, 768], f32>

// CHECK-LABEL: @the_tile_follows_the_registers
// AVX2: #plan.strategy<"matmul.tiles"(rows = 4, vectors = 3, k_blocks = 3)>
// AVX512: #plan.strategy<"matmul.tiles"(rows = 8, vectors = 3, k_blocks = 2)>
func.func @the_tile_follows_the_registers(%x: !x) -> !x {
  %w = graph.constant dense<1.0> : tensor<768x768xf32> -> !w
  %y = graph.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @a_computed_matrix_is_packed_by_the_kernel
// CHECK: #plan.strategy<"matmul.packing"
func.func @a_computed_matrix_is_packed_by_the_kernel(%x: !x, %w: !w) -> !x {
  %y = graph.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}

!column = !graph.tensor<[768, 1], f32>
!dots = !graph.tensor<[120, 1], f32>

// CHECK-LABEL: @a_product_with_a_column_is_a_reduction
// CHECK: graph.reduce sum
func.func @a_product_with_a_column_is_a_reduction(%x: !x, %v: !column) -> !dots {
  %y = graph.matmul %x, %v : (!x, !column) -> !dots
  return %y : !dots
}

!i = !graph.tensor<[4, 4], i32>

// CHECK-LABEL: @with_no_strategy_an_op_is_decomposed
// CHECK: graph.map
// CHECK: graph.fold sum over [4]
func.func @with_no_strategy_an_op_is_decomposed(%x: !i) -> !i {
  %y = graph.matmul %x, %x : (!i, !i) -> !i
  return %y : !i
}
