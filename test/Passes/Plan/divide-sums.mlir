// RUN: onnxc-opt %s --place-on-devices --divide-sums | FileCheck %s

!rows = !graph.tensor<[32, 1536], f32>
!weights = !graph.tensor<[1536, 64], f32>
!few = !graph.tensor<[32, 64], f32>

// One tile would do all the work, so four parts of K become a batch.
// CHECK-LABEL: @a_small_product
// CHECK: graph.matmul {{.*}} -> !graph.tensor<[4, 32, 64], f32>
// CHECK: graph.reduce sum
func.func @a_small_product(%x: !rows, %w: !weights) -> !few {
  %y = graph.matmul %x, %w : (!rows, !weights) -> !few
  return %y : !few
}

!tall = !graph.tensor<[16384, 1536], f32>
!many = !graph.tensor<[16384, 64], f32>

// CHECK-LABEL: @a_large_product
// CHECK-NOT: graph.reduce
// CHECK: return
func.func @a_large_product(%x: !tall, %w: !weights) -> !many {
  %y = graph.matmul %x, %w : (!tall, !weights) -> !many
  return %y : !many
}
