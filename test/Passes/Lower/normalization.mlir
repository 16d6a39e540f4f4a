// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4, 6], f32>
!gain = !graph.tensor<[4, 6], f32>
!channels = !graph.tensor<[4], f32>

// CHECK-LABEL: @log_softmax
// CHECK-NEXT: graph.softmax log %arg0 along 2
func.func @log_softmax(%x: !x) -> !u {
  %y = onnx.node "LogSoftmax" v27 (%x) : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @the_axes_of_a_layer_norm_are_merged
// CHECK-NEXT: graph.reshape %arg0 {{.*}} -> !graph.tensor<[n, 24], f32>
// CHECK-NEXT: graph.normalize {{.*}} along 1
// CHECK: graph.mul
func.func @the_axes_of_a_layer_norm_are_merged(%x: !x, %gain: !gain) -> !u {
  %y = onnx.node "LayerNormalization" v27 (%x, %gain) {axis = 1} : (!x, !gain) -> !u
  return %y : !u
}

// CHECK-LABEL: @batch_norm_is_pointwise
// CHECK-NOT: graph.normalize
// CHECK: graph.sqrt {{.*}} : !graph.tensor<[4
// CHECK: graph.mul {{.*}} : !graph.tensor<[n, 4, 6], f32>
func.func @batch_norm_is_pointwise(%x: !x, %c: !channels) -> !u {
  %y = onnx.node "BatchNormalization" v27 (%x, %c, %c, %c, %c)
      : (!x, !channels, !channels, !channels, !channels) -> !u
  return %y : !u
}
