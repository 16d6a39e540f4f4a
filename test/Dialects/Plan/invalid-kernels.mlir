// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// Groups, copies and kernels.

!t = !graph.tensor<[4], f32>
!m = !graph.tensor<[2, 2], f32>
func.func @the_body_takes_the_inputs(%x: !t) {
  // expected-error @+1 {{should have a body that takes its inputs ('!graph.tensor<[4], f32>'), not ('!graph.tensor<[2, 2], f32>')}}
  %0 = plan.group %x {
  ^bb0(%a: !m):
    plan.yield %a : !m
  } : (!t) -> !m
  return
}

// -----

!t = !graph.tensor<[4], f32>
func.func @the_body_ends_in_a_yield(%x: !t) {
  // expected-error @+1 {{should end in plan.yield}}
  %0 = plan.group %x {
  ^bb0(%a: !t):
    %1 = graph.exp %a : !t
  } : (!t) -> !t
  return
}

// -----

!m = !graph.tensor<[2, 2], f32>
func.func @a_group_has_one_anchor(%x: !m) {
  // expected-error @+1 {{should have at most 1 heavy op or reduction, not 2}}
  %0 = plan.group %x {
  ^bb0(%a: !m):
    %1 = graph.matmul %a, %a : (!m, !m) -> !m
    %2 = graph.matmul %1, %a : (!m, !m) -> !m
    plan.yield %2 : !m
  } : (!m) -> !m
  return
}

// -----

!m = !graph.tensor<[2, 2], f32>
func.func @views_stay_outside_groups(%x: !m) {
  // expected-error @+1 {{cannot hold graph.transpose}}
  %0 = plan.group %x {
  ^bb0(%a: !m):
    %1 = graph.transpose %a [1, 0] : (!m) -> !m
    plan.yield %1 : !m
  } : (!m) -> !m
  return
}

// -----

!t = !graph.tensor<[4], f32>
!m = !graph.tensor<[2, 2], f32>
func.func @a_group_yields_its_result(%x: !t) {
  // expected-error @+1 {{should yield '!graph.tensor<[2, 2], f32>', not '!graph.tensor<[4], f32>'}}
  %0 = plan.group %x {
  ^bb0(%a: !t):
    plan.yield %a : !t
  } : (!t) -> !m
  return
}

// -----

!m = !graph.tensor<[2, 2], f32>
func.func @an_order_has_each_axis(%x: !m) {
  // expected-error @+1 {{should have an order that permutes its 2 axes, not [0]}}
  %0 = plan.group %x order [0] {
  ^bb0(%a: !m):
    plan.yield %a : !m
  } : (!m) -> !m
  return
}

// -----

!m = !graph.tensor<[2, 2], f32>
func.func @an_order_has_no_axis_twice(%x: !m) {
  // expected-error @+1 {{should have an order that permutes its 2 axes, not [1, 1]}}
  %0 = plan.copy %x order [1, 1] : !m
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have 2 layouts, for its arguments and its result, not 1}}
plan.kernel @each_tensor_has_a_layout [#dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should take tensors, not 'f32'}}
plan.kernel @arguments_are_tensors [#dense, #dense, #dense] {
^bb0(%x: !t, %scalar: f32):
  plan.yield %x : !t
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have 1 strides in layout 1, not 2}}
plan.kernel @each_axis_has_a_stride [#dense, #plan.layout<[2, 1]>] {
^bb0(%x: !t):
  plan.yield %x : !t
}

// -----

#dense = #plan.layout<[1]>
#panels = #plan.layout<[1], panels<axis = 0, width = 4, stride = 4>>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should write its result with strides, not in panels}}
plan.kernel @only_inputs_have_panels [#dense, #panels] {
^bb0(%x: !t):
  plan.yield %x : !t
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have 1 general entry and at most 1 fast path for CPU 0, not 0 and 0}}
plan.kernel @an_emitted_kernel_has_a_function [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {entries = []}

// -----

#dense = #plan.layout<[1]>
#fast = #plan.entry<cpu = 0, function = "f", tasks = 1, cycles = 1, flops = 0, bytes = 0,
                    unless = <n>>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have 1 general entry and at most 1 fast path for CPU 0, not 0 and 1}}
plan.kernel @a_fast_path_is_not_enough [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {entries = [#fast]}

// -----

#dense = #plan.layout<[1]>
#general = #plan.entry<cpu = 0, function = "k", tasks = 1, cycles = 1, flops = 0, bytes = 0>
#fast = #plan.entry<cpu = 0, function = "f", tasks = 1, cycles = 1, flops = 0, bytes = 0,
                    unless = <n>>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have 1 general entry and at most 1 fast path for CPU 0, not 1 and 2}}
plan.kernel @a_cpu_has_one_fast_path [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {entries = [#general, #fast, #fast]}

// -----

#dense = #plan.layout<[1]>
#general = #plan.entry<cpu = 0, function = "k", tasks = 1, cycles = 1, flops = 0, bytes = 0>
#third = #plan.entry<cpu = 2, function = "k", tasks = 1, cycles = 1, flops = 0, bytes = 0>
!t = !graph.tensor<[4], f32>
// expected-error @+1 {{should have its next entries for CPU 1, not for CPU 2}}
plan.kernel @no_cpu_is_left_out [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {entries = [#general, #third]}
