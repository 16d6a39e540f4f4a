// RUN: onnxc-opt %s --group-kernels=fuse=false --assign-layouts --bufferize --write-in-place --split-input-file | FileCheck %s

!t = !graph.tensor<[n, n], f32>

// `a` is still needed when `b` is made, and is then overwritten. A transpose reads
// other positions than it writes.
// CHECK-LABEL: func.func @main
// CHECK: (%arg0) into %[[A:[0-9]+]]
// CHECK: plan.alloc
// CHECK-NEXT: (%[[A]]) into %[[B:[0-9]+]]
// CHECK-NEXT: (%[[A]], %[[B]]) into %[[A]]
// CHECK-NEXT: %[[D:.*]] = plan.alloc
// CHECK-NEXT: (%[[A]], %[[A]]) into %[[D]]
func.func @main(%x: !t) -> !t {
  %a = graph.exp %x : !t
  %b = graph.exp %a : !t
  %c = graph.add %a, %b : !t
  %turned = graph.transpose %c [1, 0] : (!t) -> !t
  %d = graph.add %c, %turned : !t
  %y = graph.exp %d : !t
  return %y : !t
}

// -----

!part = !graph.tensor<[4, 8], f32>
!whole = !graph.tensor<[4, 16], f32>

// The parts of a concatenation are never copied.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: exp(%arg0) into %arg1 at [0, 0]
// CHECK-NEXT: neg(%arg0) into %arg1 at [0, 8]
// CHECK-NEXT: return
func.func @main(%x: !part) -> !whole {
  %a = graph.exp %x : !part
  %b = graph.neg %x : !part
  %y = graph.concat %a, %b along 1 : (!part, !part) -> !whole
  return %y : !whole
}
