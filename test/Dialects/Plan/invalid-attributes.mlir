// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// The dialect's types and attributes, and the ops that may have them.

// expected-error @+1 {{a buffer should hold integers or floats, not 'index'}}
!indices = !plan.buffer<[4], index>

// -----

// expected-error @+1 {{panels should have a group of at least 1, not 0}}
#lonely = #plan.panels<axis = 0, width = 2, stride = 4, group = 0>

// -----

// expected-error @+1 {{panels should have a width of at least 1, not 0}}
#empty = #plan.panels<axis = 0, width = 0, stride = 4>

// -----

// expected-error @+1 {{a layout of rank 1 cannot have panels along axis 1}}
#outside = #plan.layout<[1], panels<axis = 1, width = 4, stride = 4>>

// -----

// expected-error @+1 {{a packing of rank 2 should have as many strides, not 1}}
#short = #plan.packing<offset = 0, shape = [2, 2], strides = [1], width = 4>

// -----

// expected-error @+1 {{a packing should have a width and a group of at least 1, not 4 and 0}}
#empty = #plan.packing<offset = 0, shape = [4], strides = [1], width = 4, group = 0>

// -----

!t = !graph.tensor<[4], f32>
func.func @an_attribute_is_declared(%x: !t) {
  // expected-error @+1 {{has the attribute 'plan.gpu', but its dialect declares only these here: plan.device,}}
  %0 = graph.exp %x {plan.gpu} : !t
  return
}

// -----

#gpu = #plan.device<"cuda">
!b = !plan.buffer<[4], f32>
// expected-error @+1 {{has the attribute 'plan.device', but its dialect declares only these here: plan.output}}
func.func private @an_argument_has_its_device_in_its_type(!b {plan.device = #gpu})

// -----

!b = !plan.buffer<[4], f32>
// expected-error @+1 {{should have no value as 'plan.output', not true}}
func.func private @an_output_is_only_marked(!b {plan.output = true})

// -----

!t = !graph.tensor<[4], f32>
func.func @a_device_is_not_a_string(%x: !t) {
  // expected-error @+1 {{should have a #plan.device as 'plan.device', not "cuda"}}
  %0 = graph.exp %x {plan.device = "cuda"} : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
func.func @a_strategy_is_for_a_heavy_op(%x: !t) {
  // expected-error @+1 {{cannot have 'plan.strategy', which is for heavy ops}}
  %0 = graph.exp %x {plan.strategy = #plan.strategy<"loops">} : !t
  return
}

// -----

!m = !graph.tensor<[2, 2], f32>
func.func @a_strategy_is_not_a_string(%x: !m) {
  // expected-error @+1 {{should have a #plan.strategy as 'plan.strategy', not "matmul.tiles"}}
  %0 = graph.matmul %x, %x {plan.strategy = "matmul.tiles"} : (!m, !m) -> !m
  return
}

// -----

!t = !graph.tensor<[4], f32>
func.func @an_order_is_for_a_concatenation(%x: !t) {
  // expected-error @+1 {{cannot have 'plan.order', which is for graph.concat}}
  %0 = graph.exp %x {plan.order = array<i64: 0>} : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
func.func @the_order_of_a_concatenation_is_a_permutation(%x: !t) {
  // expected-error @+1 {{should have an order that permutes its 1 axes, not [1]}}
  %0 = graph.concat %x, %x along 0 {plan.order = array<i64: 1>}
      : (!t, !t) -> !graph.tensor<[8], f32>
  return
}

// -----

!i = !graph.tensor<[4], i32>
func.func @only_floats_are_narrowed(%x: !i) {
  // expected-error @+1 {{cannot have 'plan.stored', which is for groups, copies and concatenations of f32}}
  %0 = plan.copy %x order [0] {plan.stored = f16} : !i
  return
}

// -----

!t = !graph.tensor<[4], f32>
func.func @floats_are_narrowed_to_halves(%x: !t) {
  // expected-error @+1 {{should have f16 or bf16 as 'plan.stored', not i8}}
  %0 = plan.copy %x order [0] {plan.stored = i8} : !t
  return
}

// -----

// expected-error @+1 {{cannot have 'plan.memory_planned', which is for func.func}}
module attributes {plan.memory_planned} {}

// -----

// expected-error @+1 {{cannot have 'plan.streams_weights', which is for functions}}
module attributes {plan.streams_weights} {}

// -----

// expected-error @+1 {{should have an integer as 'plan.shared_bytes', not unit}}
func.func private @shared_memory_has_a_size() attributes {plan.shared_bytes}

// -----

// expected-error @+1 {{should have an array of strings as 'plan.faults', not [1]}}
module attributes {plan.faults = [1]} {}
