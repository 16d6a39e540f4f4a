// RUN: onnxc-opt %s --fuse --trace 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=graph.activate
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[n, 8], f32>
!row = !graph.tensor<[1, 8], f32>
!column = !graph.tensor<[n, 1], f32>
!w = !graph.tensor<[8, 8], f32>

//===--- gelu -------------------------------------------------------------===//

// CHECK-LABEL: @gelu
// CHECK-NEXT: graph.activate gelu %arg0
// CHECK-NEXT: return
// TRACE: gelu: 1 match
func.func @gelu(%x: !t) -> !t {
  %root2 = graph.literal 1.41421356 : f32 -> !t
  %one = graph.literal 1.0 : f32 -> !t
  %half = graph.literal 0.5 : f32 -> !t
  %scaled = graph.div %x, %root2 : !t
  %curve = graph.erf %scaled : !t
  %sum = graph.add %curve, %one : !t
  %product = graph.mul %x, %sum : !t
  %y = graph.mul %product, %half : !t
  return %y : !t
}

// The polynomial may be arranged in any way. This is slope*x * (1 + bend*x*x).
// CHECK-LABEL: @gelu_with_tanh
// CHECK-NEXT: graph.activate gelu_tanh %arg0
// CHECK-NEXT: return
// TRACE: gelu: 1 match
func.func @gelu_with_tanh(%x: !t) -> !t {
  %slope = graph.literal 0.79788456 : f32 -> !t
  %bend = graph.literal 0.044715 : f32 -> !t
  %one = graph.literal 1.0 : f32 -> !t
  %half = graph.literal 0.5 : f32 -> !t
  %square = graph.mul %x, %x : !t
  %bent = graph.mul %square, %bend : !t
  %factor = graph.add %one, %bent : !t
  %sloped = graph.mul %slope, %x : !t
  %cubic = graph.mul %sloped, %factor : !t
  %curve = graph.tanh %cubic : !t
  %sum = graph.add %one, %curve : !t
  %halved = graph.mul %half, %x : !t
  %y = graph.mul %sum, %halved : !t
  return %y : !t
}

// TRACE: a constant is not GELU's
func.func @gelu_with_another_constant(%x: !t) -> !t {
  %one = graph.literal 1.0 : f32 -> !t
  %half = graph.literal 0.5 : f32 -> !t
  %curve = graph.erf %x : !t
  %sum = graph.add %curve, %one : !t
  %product = graph.mul %x, %sum : !t
  %y = graph.mul %product, %half : !t
  return %y : !t
}

// TRACE: the curve is of another value than it multiplies
func.func @gelu_of_two_values(%x: !t, %other: !t) -> !t {
  %one = graph.literal 1.0 : f32 -> !t
  %curve = graph.erf %other : !t
  %sum = graph.add %curve, %one : !t
  %y = graph.mul %x, %sum : !t
  return %y : !t
}

// TRACE: the curve has another user
func.func @gelu_whose_erf_is_an_output(%x: !t) -> (!t, !t) {
  %root2 = graph.literal 1.41421356 : f32 -> !t
  %one = graph.literal 1.0 : f32 -> !t
  %half = graph.literal 0.5 : f32 -> !t
  %scaled = graph.div %x, %root2 : !t
  %curve = graph.erf %scaled : !t
  %sum = graph.add %curve, %one : !t
  %product = graph.mul %x, %sum : !t
  %y = graph.mul %product, %half : !t
  return %y, %curve : !t, !t
}

//===--- silu -------------------------------------------------------------===//

// CHECK-LABEL: @silu
// CHECK-NEXT: graph.activate silu %arg0
// CHECK-NEXT: return
// TRACE: silu: 1 match
func.func @silu(%x: !t) -> !t {
  %gate = graph.sigmoid %x : !t
  %y = graph.mul %gate, %x : !t
  return %y : !t
}

// TRACE: the sigmoid is of another value than it multiplies
func.func @silu_of_two_values(%x: !t, %other: !t) -> !t {
  %gate = graph.sigmoid %other : !t
  %y = graph.mul %gate, %x : !t
  return %y : !t
}

// TRACE: the sigmoid has another user
func.func @silu_whose_sigmoid_is_an_output(%x: !t) -> (!t, !t) {
  %gate = graph.sigmoid %x : !t
  %y = graph.mul %gate, %x : !t
  return %y, %gate : !t, !t
}

//===--- gated-mlp --------------------------------------------------------===//

// CHECK-LABEL: @gated_mlp
// CHECK-NEXT: %[[GATE:.*]] = graph.matmul %arg0, %arg1
// CHECK-NEXT: %[[UP:.*]] = graph.matmul %arg0, %arg2
// CHECK-NEXT: graph.activate silu %[[GATE]] times %[[UP]]
// CHECK-NEXT: return
// TRACE: gated-mlp: 1 match
func.func @gated_mlp(%x: !t, %a: !w, %b: !w) -> !t {
  %gate = graph.matmul %x, %a : (!t, !w) -> !t
  %up = graph.matmul %x, %b : (!t, !w) -> !t
  %active = graph.activate silu %gate : !t -> !t
  %y = graph.mul %up, %active : !t
  return %y : !t
}

// CHECK-LABEL: @gate_from_another_input
// CHECK: graph.activate silu %0 :
// TRACE: the gate and the value are not projections of one input
func.func @gate_from_another_input(%x: !t, %other: !t, %w: !w) -> !t {
  %gate = graph.matmul %other, %w : (!t, !w) -> !t
  %up = graph.matmul %x, %w : (!t, !w) -> !t
  %active = graph.activate silu %gate : !t -> !t
  %y = graph.mul %up, %active : !t
  return %y : !t
}

// CHECK-LABEL: @gate_that_is_an_output
// CHECK: graph.activate silu %0 :
// TRACE: the gate has another user
func.func @gate_that_is_an_output(%x: !t, %a: !w, %b: !w) -> (!t, !t) {
  %gate = graph.matmul %x, %a : (!t, !w) -> !t
  %up = graph.matmul %x, %b : (!t, !w) -> !t
  %active = graph.activate silu %gate : !t -> !t
  %y = graph.mul %up, %active : !t
  return %y, %active : !t, !t
}

//===--- bias-gelu --------------------------------------------------------===//

// CHECK-LABEL: @bias_gelu
// CHECK-NEXT: %[[BIAS:.*]] = graph.broadcast %arg1
// CHECK-NEXT: graph.activate gelu %arg0 plus %[[BIAS]]
// CHECK-NEXT: return
// TRACE: bias-gelu: 1 match
func.func @bias_gelu(%x: !t, %row: !row) -> !t {
  %bias = graph.broadcast %row : (!row) -> !t
  %sum = graph.add %bias, %x : !t
  %y = graph.activate gelu %sum : !t -> !t
  return %y : !t
}

// CHECK-LABEL: @bias_for_each_row
// CHECK: graph.activate gelu %1 :
// TRACE: what is added is not a vector along the last axis
func.func @bias_for_each_row(%x: !t, %column: !column) -> !t {
  %bias = graph.broadcast %column : (!column) -> !t
  %sum = graph.add %bias, %x : !t
  %y = graph.activate gelu %sum : !t -> !t
  return %y : !t
}

// CHECK-LABEL: @biased_sum_that_is_an_output
// CHECK: graph.activate gelu %1 :
// TRACE: the sum has another user
func.func @biased_sum_that_is_an_output(%x: !t, %row: !row) -> (!t, !t) {
  %bias = graph.broadcast %row : (!row) -> !t
  %sum = graph.add %bias, %x : !t
  %y = graph.activate gelu %sum : !t -> !t
  return %y, %sum : !t, !t
}
