// RUN: onnxc-opt %s --quantize-caches | FileCheck %s

!new = !graph.tensor<[2, 1, 8], f32>
!all = !graph.tensor<[2, past[0, 9] + 1, 8], f32>
#k = #plan.state<"k": [2, past[0, 9], 8] to [2, past[0, 9] + 1, 8] in !plan.buffer<[2, 9, 8], f32> along 1>

// CHECK-DAG: #[[CODES:state[0-9]*]] = #plan.state<"k": {{.*}} !plan.buffer<[2, 9, 8], i8>
// CHECK-DAG: #[[SCALES:state[0-9]*]] = #plan.state<"k.scale": {{.*}} !plan.buffer<[2, 9, 1], f32>
// CHECK: graph.reduce max
// CHECK: %[[C:.*]] = plan.state_append #[[CODES]] with
// CHECK: %[[S:.*]] = plan.state_append #[[SCALES]] with
// CHECK: %[[FLOATS:.*]] = graph.mul
// CHECK: graph.attention %arg0, %[[C]], %[[C]] key_scales %{{.*}} value_scales
// CHECK: graph.neg %[[FLOATS]]
// CHECK: plan.state_commit %[[C]], %[[S]]
func.func @main(%x: !new) -> (!new, !all) {
  %all = plan.state_append #k with %x : (!new) -> !all
  %y = graph.attention %x, %all, %all {scale = 1.0, fill = 0.0} : (!new, !all, !all) -> !new
  %z = graph.neg %all : !all
  plan.state_commit %all : !all
  return %y, %z : !new, !all
}
