// RUN: onnxc-opt %s --choose-strategies --group-kernels --assign-layouts --bufferize \
// RUN:   --overlap-buffers | FileCheck %s

!x = !graph.tensor<[1, 1, 32, 32], f32>
!wide = !graph.tensor<[1, 16, 32, 32], f32>
!up = !graph.tensor<[1, 16, 1, 1, 1], f32>
!mix = !graph.tensor<[1, 16, 16, 1, 1], f32>
!down = !graph.tensor<[1, 1, 16, 1, 1], f32>

// Two wide tensors would be alive at the middle layer, which gets one buffer for both.
// CHECK: plan.kernel {{.*}}sequential
// CHECK: plan.launch @{{.*}}(%[[BOTH:[0-9]+]], {{.*}}) into %[[BOTH]] at
func.func @main(%x: !x) -> !x {
  %up = graph.constant dense<1.0> : tensor<1x16x1x1x1xf32> -> !up
  %mix = graph.constant dense<2.0> : tensor<1x16x16x1x1xf32> -> !mix
  %down = graph.constant dense<3.0> : tensor<1x1x16x1x1xf32> -> !down
  %a = graph.conv %x, %up strides [1, 1] dilations [1, 1] pads [0, 0] : (!x, !up) -> !wide
  %b = graph.conv %a, %mix strides [1, 1] dilations [1, 1] pads [0, 0] : (!wide, !mix) -> !wide
  %y = graph.conv %b, %down strides [1, 1] dilations [1, 1] pads [0, 0] : (!wide, !down) -> !x
  return %y : !x
}
