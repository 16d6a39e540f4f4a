// RUN: onnxc-opt %s --fuse --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[n, 8], f32>
!w = !graph.tensor<[8, 8], f32>
!row = !graph.tensor<[1, 8], f32>

// CHECK-LABEL: @three_projections
// CHECK: %[[PRODUCT:.*]] = graph.matmul %arg0, {{.*}} -> !graph.tensor<[n, 24], f32>
// CHECK-NOT: graph.matmul
// CHECK: %[[ALL:.*]] = graph.add %[[PRODUCT]]
// CHECK-NEXT: %[[Q:.*]] = graph.slice %[[ALL]] from [0, 0]
// CHECK-NEXT: %[[K:.*]] = graph.slice %[[ALL]] from [0, 8]
// CHECK-NEXT: %[[V:.*]] = graph.slice %[[ALL]] from [0, 16]
// CHECK-NEXT: return %[[Q]], %[[K]], %[[V]]
// TRACE: pack-qkv: 1 match
func.func @three_projections(%x: !t) -> (!t, !t, !t) {
  %a = graph.constant dense<1.0> : tensor<8x8xf32> -> !w
  %b = graph.constant dense<2.0> : tensor<8x8xf32> -> !w
  %c = graph.constant dense<3.0> : tensor<8x8xf32> -> !w
  %row = graph.constant dense<4.0> : tensor<1x8xf32> -> !row
  %bias = graph.broadcast %row : (!row) -> !t
  %product = graph.matmul %x, %a : (!t, !w) -> !t
  %q = graph.add %product, %bias : !t
  %k = graph.matmul %x, %b : (!t, !w) -> !t
  %v = graph.matmul %x, %c : (!t, !w) -> !t
  return %q, %k, %v : !t, !t, !t
}

// CHECK-LABEL: @weights_that_are_an_input
// CHECK-COUNT-3: graph.matmul
// TRACE: the weights are not all constant
func.func @weights_that_are_an_input(%x: !t, %c: !w) -> (!t, !t, !t) {
  %a = graph.constant dense<1.0> : tensor<8x8xf32> -> !w
  %b = graph.constant dense<2.0> : tensor<8x8xf32> -> !w
  %q = graph.matmul %x, %a : (!t, !w) -> !t
  %k = graph.matmul %x, %b : (!t, !w) -> !t
  %v = graph.matmul %x, %c : (!t, !w) -> !t
  return %q, %k, %v : !t, !t, !t
}

!doubles = !graph.tensor<[8, 8], f64>

// CHECK-LABEL: @doubles
// CHECK-COUNT-3: graph.matmul
// TRACE: the EP does not pack projections of double
func.func @doubles(%x: !doubles) -> (!doubles, !doubles, !doubles) {
  %w = graph.constant dense<1.0> : tensor<8x8xf64> -> !doubles
  %q = graph.matmul %x, %w : (!doubles, !doubles) -> !doubles
  %k = graph.matmul %x, %w : (!doubles, !doubles) -> !doubles
  %v = graph.matmul %x, %w : (!doubles, !doubles) -> !doubles
  return %q, %k, %v : !doubles, !doubles, !doubles
}

!codes = !graph.tensor<[4, 8], ui8>
!halves = !graph.tensor<[1, 8], f16>

// CHECK-LABEL: @scales_in_f16
// CHECK-COUNT-3: graph.block_matmul
// TRACE: the scales would have to be widened
func.func @scales_in_f16(%x: !t) -> (!t, !t, !t) {
  %codes = graph.constant dense<1> : tensor<4x8xui8> -> !codes
  %stored = graph.constant dense<1.0> : tensor<1x8xf16> -> !halves
  %scales = graph.cast %stored : !halves to !row
  %q = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0} : (!t, !codes, !row) -> !t
  %k = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0} : (!t, !codes, !row) -> !t
  %v = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0} : (!t, !codes, !row) -> !t
  return %q, %k, %v : !t, !t, !t
}
