// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n, 2], f32>

// CHECK-LABEL: @linear_regressor
// CHECK: graph.matmul %arg0, {{.*}} -> !graph.tensor<[n, 2], f32>
func.func @linear_regressor(%x: !x) -> !u {
  %y = onnx.node "ai.onnx.ml":"LinearRegressor" v5 (%x)
      {coefficients = array<f32: 2.0, 3.0, 4.0, 5.0>, targets = 2} : (!x) -> !u
  return %y : !u
}
