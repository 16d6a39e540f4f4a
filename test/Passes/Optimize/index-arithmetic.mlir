// RUN: onnxc-opt %s --fuse --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

!range = !graph.tensor<[n], i64>
!row = !graph.tensor<[1, n], i64>
!column = !graph.tensor<[n, 1], i64>
!square = !graph.tensor<[n, n], i64>
!scores = !graph.tensor<[n, n], f32>

//===--- index-arithmetic -------------------------------------------------===//

// CHECK-LABEL: @a_causal_mask_becomes_one_formula
// CHECK-NEXT: %[[MASK:.*]] = graph.map {
// CHECK-NEXT: ^bb0(%[[I:.*]]: i64, %[[J:.*]]: i64):
// CHECK: graph.at_most
// CHECK: graph.select %[[MASK]], %arg0, %arg1
// TRACE: index-arithmetic: 2 matches
func.func @a_causal_mask_becomes_one_formula(%x: !scores, %low: !scores) -> !scores {
  %range = graph.map {
  ^bb0(%i: i64):
    graph.yield %i : i64
  } : () -> !range
  %row = graph.reshape %range : (!range) -> !row
  %column = graph.reshape %range : (!range) -> !column
  %keys = graph.broadcast %row : (!row) -> !square
  %queries = graph.broadcast %column : (!column) -> !square
  %mask = graph.at_most %keys, %queries : !square
  %y = graph.select %mask, %x, %low : !scores
  return %y : !scores
}

// Each sum doubles the formula.
// TRACE: the formula is too long to repeat in each user
func.func @a_long_formula() -> !range {
  %0 = graph.literal 1 : i64 -> !range
  %1 = graph.add %0, %0 : !range
  %2 = graph.add %1, %1 : !range
  %3 = graph.add %2, %2 : !range
  %4 = graph.add %3, %3 : !range
  %5 = graph.add %4, %4 : !range
  %6 = graph.add %5, %5 : !range
  %7 = graph.add %6, %6 : !range
  %8 = graph.add %7, %7 : !range
  return %8 : !range
}

!t = !graph.tensor<[8], i64>

// The table is read inside the fixpoint, so this is no formula in the indices.
// CHECK-LABEL: @a_fixpoint_is_no_formula
// CHECK-NEXT: %[[ROOTS:.*]] = graph.map %arg0
// CHECK: graph.fixpoint
// CHECK: graph.add %[[ROOTS]], %arg0
func.func @a_fixpoint_is_no_formula(%parents: !t) -> !t {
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

//===--- constant-slices --------------------------------------------------===//

!table = !graph.tensor<[8192], f32>
!part = !graph.tensor<[n], f32>

// CHECK-LABEL: @only_the_slice_is_computed
// CHECK-NEXT: %[[TABLE:.*]] = graph.constant
// CHECK-NEXT: graph.map %[[TABLE]]
// CHECK: graph.exp {{.*}} : f32
// CHECK: -> !graph.tensor<[n], f32>
// CHECK-NEXT: return
// TRACE: constant-slices: 1 match
func.func @only_the_slice_is_computed(%sized: !part) -> !part {
  %table = graph.constant dense<1.0> : tensor<8192xf32> -> !table
  %all = graph.exp %table : !table
  %y = graph.slice %all from [0] by [1] : (!table) -> !part
  return %y : !part
}

// CHECK-LABEL: @a_slice_of_what_an_input_gives
// CHECK: graph.slice
func.func @a_slice_of_what_an_input_gives(%x: !table, %sized: !part) -> !part {
  %all = graph.exp %x : !table
  %y = graph.slice %all from [0] by [1] : (!table) -> !part
  return %y : !part
}

// A formula of 31 ops would be repeated for each of the four reads.
// CHECK-LABEL: @a_slice_of_a_long_formula
// CHECK: graph.slice
// TRACE: the formula is too long to compute by the element
func.func @a_slice_of_a_long_formula(%sized: !part) -> !part {
  %0 = graph.literal 1.0 : f32 -> !table
  %1 = graph.add %0, %0 : !table
  %2 = graph.add %1, %1 : !table
  %3 = graph.add %2, %2 : !table
  %4 = graph.add %3, %3 : !table
  %all = graph.map %4 {
  ^bb0(%i: i64, %table: !table):
    %a = graph.read %table[%i] : !table
    %b = graph.read %table[%i] : !table
    %c = graph.read %table[%i] : !table
    %d = graph.read %table[%i] : !table
    %left = graph.mul %a, %b : f32
    %right = graph.mul %c, %d : f32
    %product = graph.mul %left, %right : f32
    graph.yield %product : f32
  } : (!table) -> !table
  %y = graph.slice %all from [0] by [1] : (!table) -> !part
  return %y : !part
}
