// RUN: onnxc-opt %s | onnxc-opt | FileCheck %s

// Sizes print in one form, whichever they were written in.
// CHECK-LABEL: @sizes
// CHECK-SAME: [2*batch*seq + 1, floordiv(h + 1, 2) - 1, "past + 1"[1, 2048], min(seq, 512)]
func.func private @sizes(!graph.tensor<
    [1 + seq*batch*2, floordiv(h - 1, 2), "past + 1"[1, 2048], min(512, seq)], f32>)

// CHECK-LABEL: @nodes
func.func @nodes(%x: !onnx.unknown) -> !onnx.unknown {
  %none = onnx.absent
  // CHECK: onnx.node "com.acme":"Blend" v2 (%arg0, %0) {gain = 2 : i64}
  %y = onnx.node "com.acme":"Blend" v2 (%x, %none) {gain = 2} : (!onnx.unknown, none) -> !onnx.unknown
  return %y : !onnx.unknown
}
