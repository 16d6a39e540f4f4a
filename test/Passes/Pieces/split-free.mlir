// RUN: onnxc-opt %s --split-into-pieces=room=100000 | FileCheck %s
// RUN: onnxc-opt %s --split-into-pieces=room=10000000 | FileCheck %s --check-prefix=WHOLE
// RUN: onnxc-opt %s --split-into-pieces="room=100000 allows-loops=false" | FileCheck %s --check-prefix=WHOLE

!x = !graph.tensor<[n[1, 1000], 4], f32>
!wide = !graph.tensor<[n[1, 1000], 512], f32>
!up = !graph.tensor<[4, 512], f32>
!down = !graph.tensor<[512, 4], f32>

// The run chooses how many rows a trip of the loop takes.
// CHECK: plan.piece
// CHECK: graph.loop
// CHECK: graph.slice %arg0
// CHECK-COUNT-2: graph.matmul
// CHECK: plan.place {{.*}} along 0
// WHOLE-NOT: graph.loop
func.func @main(%x: !x, %up: !up, %down: !down) -> !x {
  %a = graph.matmul %x, %up : (!x, !up) -> !wide
  %y = graph.matmul %a, %down : (!wide, !down) -> !x
  return %y : !x
}
