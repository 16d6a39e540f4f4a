// RUN: onnxc-opt %s --split-into-pieces=room=512 | FileCheck %s
// RUN: onnxc-opt %s --split-into-pieces=room=1024 | FileCheck %s --check-prefix=WHOLE

!x = !graph.tensor<[1, 1, 16, 1], f32>
!wide = !graph.tensor<[1, 16, 16, 1], f32>
!up = !graph.tensor<[1, 16, 1, 1, 1], f32>
!down = !graph.tensor<[1, 1, 16, 3, 1], f32>

// Six rows need eight of the wide tensor; at the top, one of those is padding.
// CHECK: graph.conv {{.*}} -> !graph.tensor<[1, 16, 7, 1], f32>
// CHECK: graph.conv {{.*}} pads [1, 0] {{.*}} -> !graph.tensor<[1, 1, 6, 1], f32>
// CHECK: graph.slice %arg0 from [0, 0, 5, 0]
// CHECK: graph.conv {{.*}} -> !graph.tensor<[1, 16, 8, 1], f32>
// CHECK: graph.conv {{.*}} pads [0, 0] {{.*}} -> !graph.tensor<[1, 1, 6, 1], f32>
// CHECK: graph.concat {{.*}} along 2
// WHOLE-NOT: graph.concat
func.func @main(%x: !x, %up: !up, %down: !down) -> !x {
  %a = graph.conv %x, %up strides [1, 1] dilations [1, 1] pads [0, 0] : (!x, !up) -> !wide
  %y = graph.conv %a, %down strides [1, 1] dilations [1, 1] pads [1, 0] : (!wide, !down) -> !x
  return %y : !x
}
