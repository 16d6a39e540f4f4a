// RUN: onnxc-opt %s --run-in-strips=above=65536 | FileCheck %s
// RUN: onnxc-opt %s --run-in-strips=above=1048576 | FileCheck %s --check-prefix=WHOLE

!x = !graph.tensor<[1, 1, 256, 32], f32>
!wide = !graph.tensor<[1, 16, 256, 32], f32>
!up = !graph.tensor<[1, 16, 1, 1, 1], f32>
!down = !graph.tensor<[1, 1, 16, 3, 1], f32>

// The wide tensor is too large for the cache, and little is computed from it.
// CHECK-NOT: [1, 16, 256, 32]
// CHECK: graph.concat {{.*}} along 2
// WHOLE-NOT: graph.concat
func.func @main(%x: !x, %up: !up, %down: !down) -> !x {
  %a = graph.conv %x, %up strides [1, 1] dilations [1, 1] pads [0, 0] : (!x, !up) -> !wide
  %y = graph.conv %a, %down strides [1, 1] dilations [1, 1] pads [1, 0] : (!wide, !down) -> !x
  return %y : !x
}
