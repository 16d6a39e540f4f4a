// RUN: onnxc-opt %s | onnxc-opt | FileCheck %s

// CHECK-LABEL: @nodes
func.func @nodes(%x: !onnx.unknown) -> !onnx.unknown {
  %none = onnx.absent
  // CHECK: onnx.node "com.acme":"Blend" v2 (%arg0, %0) {gain = 2 : i64}
  %y = onnx.node "com.acme":"Blend" v2 (%x, %none) {gain = 2} : (!onnx.unknown, none) -> !onnx.unknown
  return %y : !onnx.unknown
}
