// RUN: onnxc-opt %s --clean-up | FileCheck %s

!t = !graph.tensor<[n], f32>

// CHECK-LABEL: @main
// CHECK-NEXT: graph.require at_most <n>, <8> else "first"
// CHECK-NEXT: %[[E:.*]] = graph.exp
// CHECK-NEXT: graph.add %[[E]], %[[E]]
// CHECK-NEXT: return
func.func @main(%x: !t) -> !t {
  graph.require at_most <n>, <8> else "first"
  graph.require at_most <n>, <8> else "second"
  %a = graph.exp %x : !t
  %b = graph.exp %x : !t
  %dead = graph.log %b : !t
  %y = graph.add %a, %b : !t
  return %y : !t
}

// Only a call that is not impure is merged or dropped.
// CHECK-LABEL: @calls
// CHECK-NEXT: %[[ONE:.*]] = graph.call pure "sort"
// CHECK-NEXT: graph.call impure "draw"
// CHECK-NEXT: graph.call impure "draw"
// CHECK-NEXT: return %[[ONE]], %[[ONE]]
func.func @calls(%x: !t) -> (!t, !t) {
  %a = graph.call pure "sort" (%x) [] : (!t) -> !t
  %b = graph.call pure "sort" (%x) [] : (!t) -> !t
  %c = graph.call impure "draw" (%x) [] : (!t) -> !t
  %d = graph.call impure "draw" (%x) [] : (!t) -> !t
  return %a, %b : !t, !t
}

!range = !graph.tensor<[n], i64>

// CHECK-LABEL: @maps_are_merged_if_their_bodies_are_equal
// CHECK: return %0, %0, %1
func.func @maps_are_merged_if_their_bodies_are_equal() -> (!range, !range, !range) {
  %a = graph.map {
  ^bb0(%i: i64):
    graph.yield %i : i64
  } : () -> !range
  %b = graph.map {
  ^bb0(%i: i64):
    graph.yield %i : i64
  } : () -> !range
  %c = graph.map {
  ^bb0(%i: i64):
    %negated = graph.neg %i : i64
    graph.yield %negated : i64
  } : () -> !range
  return %a, %b, %c : !range, !range, !range
}
