// RUN: onnxc-opt %s --fuse --ep-file=%S/everything.json --role=decoder -o %t
// RUN: FileCheck %s --check-prefix=FUSED < %t
// RUN: onnxc-opt %t --expand-fused --ep=portable | FileCheck %s --check-prefix=EXPANDED
// RUN: onnxc-opt %s --fuse --ep=portable --trace 2>&1 | FileCheck %s --check-prefix=TRACE

!new = !graph.tensor<[4, s, 8], f32>
!past = !graph.tensor<[4, p, 8], f32>
!all = !graph.tensor<[4, p + s, 8], f32>
!keys = !graph.tensor<[4, 8, p + s], f32>
!scores = !graph.tensor<[4, s, p + s], f32>

// FUSED-COUNT-2: graph.concat
// FUSED-NEXT: %[[A:.*]] = graph.attention %arg0, %0, %1 {
// FUSED-NEXT: graph.activate silu %[[A]]
// FUSED-NEXT: return

// EXPANDED-NOT: graph.attention
// EXPANDED: graph.softmax
// EXPANDED: graph.sigmoid

// TRACE: attention: skipped: the EP lacks it
func.func @main(%x: !new, %pk: !past, %pv: !past) -> (!new, !all, !all) {
  %k = graph.concat %pk, %x along 1 : (!past, !new) -> !all
  %v = graph.concat %pv, %x along 1 : (!past, !new) -> !all
  %t = graph.transpose %k [0, 2, 1] : (!all) -> !keys
  %scores = graph.matmul %x, %t : (!new, !keys) -> !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %mixed = graph.matmul %weights, %v : (!scores, !all) -> !new
  %gate = graph.sigmoid %mixed : !new
  %y = graph.mul %gate, %mixed : !new
  return %y, %k, %v : !new, !all, !all
}
