// RUN: onnxc-opt %s --split-input-file --keep-last-token --verify-diagnostics | FileCheck %s

!t = !graph.tensor<[5, 8], f32>
!w = !graph.tensor<[8, 8], f32>

// The slice moves up through the ops that work row by row. A product keeps its whole right factor.
// CHECK-LABEL: @head
// CHECK-SAME: -> !graph.tensor<[1, 8], f32>
// CHECK-NEXT: %[[ROW:.*]] = graph.slice %arg0 from [4, 0]
// CHECK-NEXT: %[[NORMAL:.*]] = graph.normalize rms %[[ROW]]
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul %[[NORMAL]], %arg1
// CHECK-NEXT: %[[Y:.*]] = graph.tanh %[[PRODUCT]] : !graph.tensor<[1, 8], f32>
// CHECK-NEXT: return %[[Y]]
func.func @head(%x: !t, %w: !w) -> !t {
  %normal = graph.normalize rms %x along 1 epsilon 0.125 : (!t) -> !t
  %product = graph.matmul %normal, %w : (!t, !w) -> !t
  %y = graph.tanh %product : !t
  return %y : !t
}

// The logits are found by their name, and what another output needs is computed whole.
// CHECK-LABEL: @hidden_states_are_an_output
// CHECK-NEXT: %[[HIDDEN:.*]] = graph.exp %arg0 : !graph.tensor<[5, 8], f32>
// CHECK-NEXT: %[[ROW:.*]] = graph.slice %[[HIDDEN]]
// CHECK-NEXT: %[[Y:.*]] = graph.matmul %[[ROW]], %arg1
// CHECK-NEXT: return %[[HIDDEN]], %[[Y]]
func.func @hidden_states_are_an_output(%x: !t, %w: !w) -> (!t, !t {graph.name = "logits"}) {
  %hidden = graph.exp %x : !t
  %y = graph.matmul %hidden, %w : (!t, !w) -> !t
  return %hidden, %y : !t, !t
}

// A near miss: a normalization along the tokens needs them all.
// CHECK-LABEL: @normalization_along_the_tokens
// CHECK-NEXT: %[[NORMAL:.*]] = graph.normalize %arg0 along 0
// CHECK-NEXT: graph.slice %[[NORMAL]]
func.func @normalization_along_the_tokens(%x: !t) -> !t {
  %y = graph.normalize %x along 0 epsilon 0.125 : (!t) -> !t
  return %y : !t
}

// -----

!t = !graph.tensor<[8], f32>

// expected-error @+1 {{the logits have the shape [8], with no tokens before their last axis}}
func.func @no_tokens(%x: !t) -> !t {
  return %x : !t
}
