// RUN: onnxc-opt %s --lower-for-provider --ep-file=%S/lowering.json | FileCheck %s
// RUN: onnxc-opt %s --lower-for-provider --ep=cpu | FileCheck %s --check-prefix=CPU

//===--- unpack-qkv -------------------------------------------------------===//

!t = !graph.tensor<[n, 8], f32>
!all = !graph.tensor<[n, 24], f32>
!wide = !graph.tensor<[8, 24], f32>

// CHECK-LABEL: @one_packed_projection
// CHECK-COUNT-3: graph.matmul %arg0, {{.*}} -> !graph.tensor<[n, 8], f32>
// CPU-LABEL: @one_packed_projection
// CPU: graph.matmul %arg0, {{.*}} -> !graph.tensor<[n, 24], f32>
func.func @one_packed_projection(%x: !t) -> (!t, !t, !t) {
  %w = graph.constant dense<1.0> : tensor<8x24xf32> -> !wide
  %all = graph.matmul %x, %w : (!t, !wide) -> !all
  %q = graph.slice %all from [0, 0] by [1, 1] : (!all) -> !t
  %k = graph.slice %all from [0, 8] by [1, 1] : (!all) -> !t
  %v = graph.slice %all from [0, 16] by [1, 1] : (!all) -> !t
  return %q, %k, %v : !t, !t, !t
}

// CHECK-LABEL: @interleaved_columns
// CHECK: graph.matmul %arg0, {{.*}} -> !graph.tensor<[n, 24], f32>
func.func @interleaved_columns(%x: !t) -> (!t, !t, !t) {
  %w = graph.constant dense<1.0> : tensor<8x24xf32> -> !wide
  %all = graph.matmul %x, %w : (!t, !wide) -> !all
  %q = graph.slice %all from [0, 0] by [1, 3] : (!all) -> !t
  %k = graph.slice %all from [0, 1] by [1, 3] : (!all) -> !t
  %v = graph.slice %all from [0, 2] by [1, 3] : (!all) -> !t
  return %q, %k, %v : !t, !t, !t
}

//===--- accuracy-level ---------------------------------------------------===//

!x = !graph.tensor<[n, 256], f32>
!nibbles = !graph.tensor<[128, 256], ui8>
!bytes = !graph.tensor<[256, 256], ui8>
!scales = !graph.tensor<[8, 256], f32>

// Only the first has four bits and leaves its level open.
// CPU-LABEL: @accuracy_levels
// CPU-NOT: accuracy = 4
// CHECK-LABEL: @accuracy_levels
// CHECK-NEXT: {accuracy = 4 : i64, bits = 4 : i64}
// CHECK-NEXT: {accuracy = 1 : i64, bits = 4 : i64}
// CHECK-NEXT: {accuracy = 0 : i64, bits = 8 : i64}
func.func @accuracy_levels(%x: !x, %nibbles: !nibbles, %bytes: !bytes, %s: !scales) -> !x {
  %0 = graph.block_matmul %x, %nibbles, %s {bits = 4, accuracy = 0} : (!x, !nibbles, !scales) -> !x
  %1 = graph.block_matmul %0, %nibbles, %s {bits = 4, accuracy = 1} : (!x, !nibbles, !scales) -> !x
  %2 = graph.block_matmul %1, %bytes, %s {bits = 8, accuracy = 0} : (!x, !bytes, !scales) -> !x
  return %2 : !x
}
