// RUN: onnxc-opt %s --lower-onnx --choose-precision=native=f16,bf16 \
// RUN:   | FileCheck %s --check-prefix=INFERRED
// RUN: onnxc-opt %s --lower-onnx --choose-precision=given=f32 \
// RUN:   | FileCheck %s --check-prefix=F32
// RUN: onnxc-opt %s --lower-onnx --choose-precision=given=bf16 --narrow-weights \
// RUN:   | FileCheck %s --check-prefix=BF16
// RUN: onnxc-opt %s --lower-onnx --narrow-weights | FileCheck %s --check-prefix=STORED

// F32-NOT: precision =
// F32: @all_products_in_f16
// F32-NOT: precision =

!u = !onnx.unknown
!halves = !graph.tensor<[80, 80], f16>
!floats = !graph.tensor<[80, 80], f32>

// Neither the input nor the weights get a copy in f32.
// INFERRED-LABEL: @all_products_in_f16
// INFERRED: precision = f16
// STORED-LABEL: @all_products_in_f16
// STORED: %[[W:.*]] = graph.constant {{.*}} f16>
// STORED-DAG: %[[A:.*]] = graph.widen %arg0
// STORED-DAG: %[[B:.*]] = graph.widen %[[W]]
// STORED: graph.matmul %[[A]], %[[B]]
func.func @all_products_in_f16(%x: !halves) -> !u {
  %w = onnx.initializer dense<1.0> : tensor<80x80xf16> -> !u
  %y = onnx.node "MatMul" v27 (%x, %w) : (!halves, !u) -> !u
  return %y : !u
}

// INFERRED-LABEL: @one_product_in_f32
// INFERRED-NOT: precision = f16} {
func.func @one_product_in_f32(%a: !halves, %b: !floats) -> (!u, !u) {
  %y = onnx.node "MatMul" v27 (%a, %a) : (!halves, !halves) -> !u
  %z = onnx.node "MatMul" v27 (%b, %b) : (!floats, !floats) -> !u
  return %y, %z : !u, !u
}

// The weights of the product are rounded, and the bias is not.
// BF16-LABEL: @a_layer_in_f32
// BF16: %[[W:.*]] = graph.constant dense<1.0
// BF16-NEXT: %[[ROUNDED:.*]] = graph.cast %[[W]] {{.*}} to !graph.tensor<[80, 80], bf16>
// BF16-NEXT: %[[WIDE:.*]] = graph.widen %[[ROUNDED]]
// BF16-NEXT: %[[BIAS:.*]] = graph.constant dense<2.0
// BF16-NEXT: %[[PRODUCT:.*]] = graph.matmul %arg0, %[[WIDE]]
// BF16-NEXT: graph.add %[[PRODUCT]], %[[BIAS]]
// STORED-LABEL: @a_layer_in_f32
// STORED-NOT: graph.widen
func.func @a_layer_in_f32(%x: !floats) -> !u {
  %w = onnx.initializer dense<1.0> : tensor<80x80xf32> -> !u
  %bias = onnx.initializer dense<2.0> : tensor<80x80xf32> -> !u
  %product = onnx.node "MatMul" v27 (%x, %w) : (!floats, !u) -> !u
  %y = onnx.node "Add" v27 (%product, %bias) : (!u, !u) -> !u
  return %y : !u
}
