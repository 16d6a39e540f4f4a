// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has the attribute 'onnx.color', but its dialect declares only these here: onnx.opset,}}
module attributes {onnx.color} {}

// -----

// expected-error @+1 {{should have an integer as 'onnx.opset', not "13"}}
module attributes {onnx.opset = "13"} {}

// -----

// expected-error @+1 {{cannot have 'onnx.opset', which is for modules}}
func.func private @opset_of_a_function() attributes {onnx.opset = 13}

// -----

// expected-error @+1 {{should have a type as 'onnx.declared', not "float"}}
func.func private @output_declared_in_words() -> (!onnx.unknown {onnx.declared = "float"})
