// RUN: onnxc-opt %s --slide-windows --split-input-file | FileCheck %s

!new = !graph.tensor<[1, seq[1, 4], 8], f32>
!all = !graph.tensor<[1, past[0, 100] + seq[1, 4], 8], f32>
!mask = !graph.tensor<[1, seq[1, 4], past[0, 100] + seq[1, 4]], i1>
#k = #plan.state<"k": [1, past[0, 100], 8] to [1, past[0, 100] + seq[1, 4], 8] in !plan.buffer<[1, 100, 8], f32> along 1>

// A window of 6 has 5 old keys, and the buffer has room for two runs more.
// CHECK: #plan.state<"k": {{.*}} in !plan.buffer<[1, 13, 8], f32> along 1, window = 5>
// CHECK-LABEL: @window
// CHECK: %[[ALL:.*]] = plan.state_append
// CHECK: %[[KEYS:.*]] = graph.slice %[[ALL]]
// CHECK: graph.attention %arg0, %[[KEYS]]
func.func @window(%x: !new) -> !new {
  %all = plan.state_append #k with %x : (!new) -> !all
  %keep = graph.map {
  ^bb0(%head: i64, %query: i64, %key: i64):
    %edge = graph.sizes [past[0, 100] - 6] : i64
    %oldest = graph.add %edge, %query : i64
    %near = graph.less %oldest, %key : i64
    graph.yield %near : i1
  } : () -> !mask
  %y = graph.attention %x, %all, %all keep %keep {scale = 1.0, fill = 0xFFF0000000000000 : f64} : (!new, !all, !all, !mask) -> !new
  plan.state_commit %all : !all
  return %y : !new
}

// -----

!new = !graph.tensor<[1, seq[1, 4], 8], f32>
!all = !graph.tensor<[1, past[0, 100] + seq[1, 4], 8], f32>
!mask = !graph.tensor<[1, seq[1, 4], past[0, 100] + seq[1, 4]], i1>
#k = #plan.state<"k": [1, past[0, 100], 8] to [1, past[0, 100] + seq[1, 4], 8] in !plan.buffer<[1, 100, 8], f32> along 1>

// A key whose score is only lowered still counts.
// CHECK: #plan.state<"k": {{.*}} along 1>
// CHECK-LABEL: @mild_fill
// CHECK-NOT: graph.slice
func.func @mild_fill(%x: !new) -> !new {
  %all = plan.state_append #k with %x : (!new) -> !all
  %keep = graph.map {
  ^bb0(%head: i64, %query: i64, %key: i64):
    %edge = graph.sizes [past[0, 100] - 6] : i64
    %near = graph.less %edge, %key : i64
    graph.yield %near : i1
  } : () -> !mask
  %y = graph.attention %x, %all, %all keep %keep {scale = 1.0, fill = -20.0} : (!new, !all, !all, !mask) -> !new
  plan.state_commit %all : !all
  return %y : !new
}
