// RUN: onnxc-opt %s --fuse --ep=cpu | FileCheck %s

!t = !graph.tensor<[8], i64>

// The table is read inside the fixpoint, so this is no formula in the indices.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[ROOTS:.*]] = graph.map %arg0
// CHECK: graph.fixpoint
// CHECK: graph.add %[[ROOTS]], %arg0
func.func @main(%parents: !t) -> !t {
  %roots = graph.map %parents {
  ^bb0(%i: i64, %table: !t):
    %root = graph.fixpoint from %i {
    ^bb0(%at: i64):
      %parent = graph.read %table[%at] : !t
      graph.yield %parent : i64
    }
    graph.yield %root : i64
  } : (!t) -> !t
  %y = graph.add %roots, %parents : !t
  return %y : !t
}
