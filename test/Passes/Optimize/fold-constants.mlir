// RUN: onnxc-opt %s --fold-constants --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[2, 2], f32>

// CHECK-LABEL: @the_product_is_folded_and_the_view_stays
// CHECK-NEXT: graph.constant dense<{{\[\[}}7.000000e+00, 1.000000e+01], [1.500000e+01, 2.200000e+01]]>
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.add
// TRACE: removed 1 matmul
func.func @the_product_is_folded_and_the_view_stays(%x: !t) -> !t {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !t
  %square = graph.matmul %w, %w : (!t, !t) -> !t
  %turned = graph.transpose %square [1, 0] : (!t) -> !t
  %y = graph.add %x, %turned : !t
  return %y : !t
}

!pair = !graph.tensor<[2, 4], f32>

// These are copied through their views, with no code compiled.
// CHECK-LABEL: @a_concatenation_of_weights_is_one_weight
// CHECK-NEXT: graph.constant dense<{{\[\[}}1.000000e+00, 3.000000e+00, 4.000000e+00, 3.000000e+00], [2.000000e+00, 4.000000e+00, 2.000000e+00, 1.000000e+00]]>
// CHECK-NEXT: graph.add
func.func @a_concatenation_of_weights_is_one_weight(%x: !pair) -> !pair {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !t
  %turned = graph.transpose %w [1, 0] : (!t) -> !t
  %reversed = graph.slice %w from [1, 1] by [-1, -1] : (!t) -> !t
  %both = graph.concat %turned, %reversed along 1 : (!t, !t) -> !pair
  %y = graph.add %x, %both : !pair
  return %y : !pair
}

!row = !graph.tensor<[1, 4000], f32>
!large = !graph.tensor<[4000, 4000], f32>
!one = !graph.tensor<[1, 1], f32>

// CHECK-LABEL: @a_result_far_larger_than_its_sources_stays
// CHECK: graph.exp
// TRACE: the result is larger than what it is made of
func.func @a_result_far_larger_than_its_sources_stays() -> !large {
  %row = graph.constant dense<1.0> : tensor<1x4000xf32> -> !row
  %rows = graph.broadcast %row : (!row) -> !large
  %y = graph.exp %rows : !large
  return %y : !large
}

// CHECK-LABEL: @too_much_work_is_left_to_the_run
// CHECK: graph.matmul
// TRACE: it is past the limit on work
func.func @too_much_work_is_left_to_the_run() -> !one {
  %row = graph.constant dense<1.0> : tensor<1x4000xf32> -> !row
  %rows = graph.broadcast %row : (!row) -> !large
  %square = graph.matmul %rows, %rows : (!large, !large) -> !large
  %y = graph.reduce max %square over [0, 1] : (!large) -> !one
  return %y : !one
}

// Each sum takes 64 MB, and two of them fit the limit.
// CHECK-LABEL: @too_much_memory_is_left_to_the_run
// CHECK-COUNT-4: graph.add
// TRACE: it is past the limit on memory
func.func @too_much_memory_is_left_to_the_run() -> !one {
  %row = graph.constant dense<1.0> : tensor<1x4000xf32> -> !row
  %rows = graph.broadcast %row : (!row) -> !large
  %a = graph.add %rows, %rows : !large
  %b = graph.add %a, %a : !large
  %c = graph.add %b, %b : !large
  %d = graph.add %c, %c : !large
  %y = graph.reduce max %d over [0, 1] : (!large) -> !one
  return %y : !one
}
