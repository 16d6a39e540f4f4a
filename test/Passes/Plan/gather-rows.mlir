// RUN: onnxc-opt %s --gather-rows | FileCheck %s

!table = !graph.tensor<[64, 64], f32>
!ids = !graph.tensor<[n], i64>
!y = !graph.tensor<[n, 64], f32>

// The map keeps only the row numbers, with their check.
// CHECK-LABEL: @a_lookup_becomes_a_call
// CHECK: %[[TABLE:.*]] = graph.constant
// CHECK: %[[ROWS:.*]] = graph.map %arg0 {
// CHECK: %[[ROW:.*]] = graph.checked_index
// CHECK-NEXT: graph.yield %[[ROW]]
// CHECK-NEXT: -> !graph.tensor<[n], i64>
// CHECK-NEXT: %[[Y:.*]] = graph.call {{.*}}"rows"{{.*}}%[[TABLE]], %[[ROWS]]
// CHECK-NEXT: return %[[Y]]
func.func @a_lookup_becomes_a_call(%ids: !ids) -> !y {
  %table = graph.constant dense<1.0> : tensor<64x64xf32> -> !table
  %y = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !table, %n: !ids):
    %id = graph.read %n[%i] : !ids
    %row = graph.checked_index %id in <64> for "lookup"
    %value = graph.read %t[%row, %j] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !y
  return %y : !y
}

// CHECK-LABEL: @columns_are_not_contiguous_in_the_file
// CHECK-NOT: graph.call
func.func @columns_are_not_contiguous_in_the_file(%ids: !ids) -> !y {
  %table = graph.constant dense<1.0> : tensor<64x64xf32> -> !table
  %y = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !table, %n: !ids):
    %column = graph.read %n[%i] : !ids
    %value = graph.read %t[%j, %column] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !y
  return %y : !y
}

// CHECK-LABEL: @an_input_is_in_memory_already
// CHECK-NOT: graph.call
func.func @an_input_is_in_memory_already(%table: !table, %ids: !ids) -> !y {
  %y = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !table, %n: !ids):
    %row = graph.read %n[%i] : !ids
    %value = graph.read %t[%row, %j] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !y
  return %y : !y
}

!small = !graph.tensor<[63, 64], f32>

// CHECK-LABEL: @a_small_table_is_read_whole
// CHECK-NOT: graph.call
func.func @a_small_table_is_read_whole(%ids: !ids) -> !y {
  %table = graph.constant dense<1.0> : tensor<63x64xf32> -> !small
  %y = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !small, %n: !ids):
    %row = graph.read %n[%i] : !ids
    %value = graph.read %t[%row, %j] : !small
    graph.yield %value : f32
  } : (!small, !ids) -> !y
  return %y : !y
}
