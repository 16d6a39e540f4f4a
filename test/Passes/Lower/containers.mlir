// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 4], f32>
!position = !graph.tensor<[], i64>

// CHECK-LABEL: @a_sequence_that_is_only_taken_apart_disappears
// CHECK-NEXT: return %arg1
func.func @a_sequence_that_is_only_taken_apart_disappears(%a: !x, %b: !x) -> !u {
  %last = onnx.initializer dense<-1> : tensor<i64> -> !u
  %pair = onnx.node "SequenceConstruct" v27 (%a, %b) : (!x, !x) -> !u
  %y = onnx.node "SequenceAt" v27 (%pair, %last) : (!u, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @an_item_at_a_position_from_data_is_unboxed
// CHECK-COUNT-2: graph.call {{.*}}"box"
// CHECK: graph.call {{.*}}"unbox"
func.func @an_item_at_a_position_from_data_is_unboxed(%a: !x, %b: !x, %position: !position) -> !u {
  %pair = onnx.node "SequenceConstruct" v27 (%a, %b) : (!x, !x) -> !u
  %y = onnx.node "SequenceAt" v27 (%pair, %position) : (!u, !position) -> !u
  return %y : !u
}
