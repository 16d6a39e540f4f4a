// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a state should have the rank 2 of its buffer, not 1 and 1}}
#s = #plan.state<"s": [4] to [4] in !plan.buffer<[4, 1], f32>>

// -----

// expected-error @+1 {{a state should have a static capacity, not [n]}}
#s = #plan.state<"s": [n] to [n] in !plan.buffer<[n], f32>>

// -----

// expected-error @+1 {{a state should have sizes that are known before the run}}
#s = #plan.state<"s": [n] to ["#1"] in !plan.buffer<[8], f32>>

// -----

// expected-error @+1 {{a state of rank 1 cannot grow along axis 1}}
#s = #plan.state<"s": [n] to [n + 1] in !plan.buffer<[8], f32> along 1>

// -----

// expected-error @+1 {{a cache should change only along axis 1}}
#s = #plan.state<"s": [m, n] to [m + 1, n + 1] in !plan.buffer<[8, 8], f32> along 1>

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @read_of_another_shape() {
  // expected-error @+1 {{should give the state's shape [4], not [5]}}
  %0 = plan.state_read #h -> !graph.tensor<[5], f32>
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @read_of_another_type() {
  // expected-error @+1 {{cannot give elements of 'f16' from a buffer of 'f32'}}
  %0 = plan.state_read #h -> !graph.tensor<[4], f16>
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @no_commit(%x: !t) {
  // expected-error @+1 {{should be in a model that has a plan.state_commit}}
  %0 = plan.state_replace #h with %x : !t
  return
}

// -----

!all = !graph.tensor<[2, n + 1], f32>
#k = #plan.state<"k": [2, n] to [2, n + 1] in !plan.buffer<[2, 8], f32> along 1>
func.func @replaced_cache(%x: !all) {
  // expected-error @+1 {{cannot replace a cache, which has only one buffer}}
  %0 = plan.state_replace #k with %x : !all
  plan.state_commit %0 : !all
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @append_to_no_cache(%x: !t) {
  // expected-error @+1 {{should name a state that grows along an axis}}
  %0 = plan.state_append #h with %x : (!t) -> !t
  plan.state_commit %0 : !t
  return
}

// -----

!new = !graph.tensor<[3, 1], f32>
!all = !graph.tensor<[2, n + 1], f32>
#k = #plan.state<"k": [2, n] to [2, n + 1] in !plan.buffer<[2, 8], f32> along 1>
func.func @append_of_another_batch(%x: !new) {
  // expected-error @+1 {{should have inputs that differ from its result only along axis 1, not}}
  %0 = plan.state_append #k with %x : (!new) -> !all
  plan.state_commit %0 : !all
  return
}

// -----

!new = !graph.tensor<[2, 1], f32>
!all = !graph.tensor<[2, n + 1], f32>
#k = #plan.state<"k": [2, n] to [2, n + 1] in !plan.buffer<[2, 8], f32> along 1>
func.func @append_of_too_much(%x: !new) {
  // expected-error @+1 {{should make the cache's length [n + 1], not [n + 2]}}
  %0 = plan.state_append #k with %x, %x : (!new, !new) -> !all
  plan.state_commit %0 : !all
  return
}

// -----

// expected-error @+1 {{only a cache can have a window, only one with a window can be trimmed, and none is written once}}
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>, window = 2>

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @commit_of_the_old_value() {
  %0 = plan.state_read #h -> !t
  // expected-error @+1 {{should have the next value of a state as operand 0}}
  plan.state_commit %0 : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @update_in_one_branch(%c: !graph.tensor<[], i1>, %x: !t) {
  %0 = graph.if %c {
    %1 = plan.state_replace #h with %x : !t
    graph.results %1 : !t
  } else {
    graph.results %x : !t
  } : (!graph.tensor<[], i1>) -> !t
  // expected-error @+1 {{should have the next value of a state as operand 0}}
  plan.state_commit %0 : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @committed_twice(%x: !t) {
  %0 = plan.state_replace #h with %x : !t
  // expected-error @+1 {{has two values for the state 'h'}}
  plan.state_commit %0, %0 : !t, !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @two_commits(%x: !t) {
  %0 = plan.state_replace #h with %x : !t
  plan.state_commit %0 : !t
  // expected-error @+1 {{should be the only one in its model}}
  plan.state_commit %0 : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
#other = #plan.state<"other": [4] to [4] in !plan.buffer<[4], f32>>
func.func @read_of_an_unknown_state() {
  // expected-error @+1 {{should name a state that the model commits}}
  %x = plan.state_read #other -> !t
  %0 = plan.state_replace #h with %x : !t
  plan.state_commit %0 : !t
  return
}

// -----

!t = !graph.tensor<[4], f32>
#h = #plan.state<"h": [4] to [4] in !plan.buffer<[4], f32>>
func.func @two_updates(%y: !t) {
  // expected-error @+1 {{should be the only update of 'h' on its path to the commit}}
  %x = plan.state_replace #h with %y : !t
  %0 = plan.state_replace #h with %x : !t
  plan.state_commit %0 : !t
  return
}

// -----

!b = !plan.buffer<[4], f32>
#h = #plan.state<"h": [4] to [4] in !b>
// expected-error @+1 {{as a buffer of the state 'h', not '!plan.buffer<[5], f32>'}}
func.func private @buffer_of_another_type(!plan.buffer<[5], f32> {plan.state_buffer = #h})

// -----

!b = !plan.buffer<[4], f32>
#h = #plan.state<"h": [4] to [4] in !b>
// expected-error @+1 {{should have 2 consecutive buffers for the state 'h', not 1}}
func.func private @one_buffer_of_two(!b {plan.state_buffer = #h})

// -----

!b = !plan.buffer<[4], f32>
#h = #plan.state<"h": [4] to [4] in !b>
// expected-error @+1 {{should have its inputs and outputs before the buffers of its state}}
func.func private @input_after_the_state(!b {plan.state_buffer = #h}, !b {plan.state_buffer = #h}, !b)
