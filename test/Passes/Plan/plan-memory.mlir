// RUN: onnxc-opt %s --group-kernels=fuse=false --assign-layouts --bufferize --plan-memory | FileCheck %s

!t = !graph.tensor<[n], f32>

// The first and the third are never alive together, so both start at zero.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[A:.*]] = plan.alloc ->
// CHECK-NEXT: %[[C:.*]] = plan.alloc ->
// CHECK-NEXT: %[[B:.*]] = plan.alloc above %[[A]], %[[C]]
// CHECK-NEXT: (%arg0) into %[[A]]
// CHECK-NEXT: (%[[A]]) into %[[B]]
// CHECK-NEXT: (%[[B]]) into %[[C]]
func.func @main(%x: !t) -> !t {
  %a = graph.exp %x : !t
  %b = graph.exp %a : !t
  %c = graph.exp %b : !t
  %y = graph.exp %c : !t
  return %y : !t
}
