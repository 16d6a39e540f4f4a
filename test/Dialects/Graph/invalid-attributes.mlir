// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has the attribute 'graph.color', but its dialect declares only these here: graph.strings,}}
func.func private @undeclared() attributes {graph.color}

// -----

// expected-error @+1 {{has the attribute 'graph.precision', but its dialect declares only these here: graph.name,}}
func.func private @not_for_an_input(!graph.tensor<[2], f32> {graph.precision = f16})

// -----

// expected-error @+1 {{should have a string as 'graph.name', not 1 : i64}}
func.func private @output_named_by_a_number() -> (!graph.tensor<[2], f32> {graph.name = 1})

// -----

// expected-error @+1 {{should have a container or an unranked tensor type as 'graph.container', not f32}}
func.func private @scalar_as_a_container(!graph.tensor<[2], f32> {graph.container = f32})

// -----

// expected-error @+1 {{should have f32, tf32, f16 or bf16 as 'graph.precision', not f64}}
func.func private @precision_of_doubles() attributes {graph.precision = f64}

// -----

// expected-error @+1 {{should have an array of strings as 'graph.strings', not ["a", 2]}}
func.func private @number_among_the_strings() attributes {graph.strings = ["a", 2]}

// -----

!t = !graph.tensor<[2], f32>
func.func @only_a_cast_is_implicit(%x: !t) {
  // expected-error @+1 {{cannot have 'graph.implicit', which is for graph.cast}}
  %0 = graph.exp %x {graph.implicit} : !t
  return
}
