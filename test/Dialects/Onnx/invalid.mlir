// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

func.func @specialize_with_too_few_regions(%x: !onnx.unknown) {
  // expected-error @+1 {{should have a region with one argument for each case}}
  onnx.specialize %x [1, 2] {
  ^bb0(%y: !onnx.unknown):
    onnx.fail "it is invalid"
  } : (!onnx.unknown) -> ()
  return
}

// -----

func.func @specialize_without_an_argument(%x: !onnx.unknown) {
  // expected-error @+1 {{should have a region with one argument for each case}}
  onnx.specialize %x [1] {
    onnx.fail "it is invalid"
  } : (!onnx.unknown) -> ()
  return
}

// -----

func.func @opset_without_its_v(%x: !onnx.unknown) {
  // expected-error @+1 {{expected an opset, as v13}}
  %0 = onnx.node "Relu" opset13 (%x) : (!onnx.unknown) -> !onnx.unknown
  return
}

// -----

func.func @opset_without_a_number(%x: !onnx.unknown) {
  // expected-error @+1 {{expected an opset, as v13}}
  %0 = onnx.node "Relu" vx (%x) : (!onnx.unknown) -> !onnx.unknown
  return
}

// -----

func.func @op_without_quotes(%x: !onnx.unknown) {
  // expected-error @+1 {{expected string}}
  %0 = onnx.node Relu v13 (%x) : (!onnx.unknown) -> !onnx.unknown
  return
}

// -----

func.func @domain_without_an_op(%x: !onnx.unknown) {
  // expected-error @+1 {{expected string}}
  %0 = onnx.node "acme": v1 (%x) : (!onnx.unknown) -> !onnx.unknown
  return
}

// -----

func.func @fail_outside_a_branch() {
  // expected-error @+1 {{expects parent op}}
  onnx.fail "it is invalid"
}
