// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// Launches, transfers, calls and control flow.

!b = !plan.buffer<[4], f32>
func.func @a_launch_names_a_kernel(%x: !b, %y: !b) {
  // expected-error @+1 {{should name a plan.kernel, and there is no @copy}}
  plan.launch @copy(%x) into %y at [0, 0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @each_buffer_has_an_offset(%x: !b, %y: !b) {
  // expected-error @+1 {{should have 2 offsets, not 1}}
  plan.launch @copy(%x) into %y at [0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @each_layout_has_a_buffer(%x: !b, %y: !b) {
  // expected-error @+1 {{should have 2 buffers for its kernel, not 3}}
  plan.launch @copy(%x, %x) into %y at [0, 0, 0] : (!b, !b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @weights_are_read_only(%x: !b) {
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !b
  // expected-error @+1 {{should write to a port or a plan.alloc, not a weight}}
  plan.launch @copy(%x) into %w at [0, 0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @a_workspace_has_a_size(%x: !b, %y: !b, %scratch: !plan.workspace) {
  // expected-error @+1 {{should get its workspace from a plan.workspace}}
  plan.launch @copy(%x) into %y at [0, 0] using %scratch : (!b), !b
  return
}

// -----

#gpu = #plan.device<"cuda">
#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
!remote = !plan.buffer<[4], f32, #gpu>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {plan.device = #gpu}
func.func @a_kernel_uses_the_memory_of_its_device(%x: !remote, %y: !b) {
  // expected-error @+1 {{should have buffer 1 on cuda, not on cpu}}
  plan.launch @copy(%x) into %y at [0, 0] : (!remote), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
!ints = !plan.buffer<[4], i64>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @a_buffer_has_the_elements_of_its_tensor(%x: !ints, %y: !b) {
  // expected-error @+1 {{should have elements of 'f32' in buffer 0, not of 'i64'}}
  plan.launch @copy(%x) into %y at [0, 0] : (!ints), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#plan.layout<[1] as f16>, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @or_those_that_its_layout_stores(%x: !b, %y: !b) {
  // expected-error @+1 {{should have elements of 'f16' in buffer 0, not of 'f32'}}
  plan.launch @copy(%x) into %y at [0, 0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
!small = !plan.buffer<[3], f32>
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @the_result_fits_its_buffer(%x: !b, %y: !small) {
  // expected-error @+1 {{should have an output of at least 4 elements, not 3}}
  plan.launch @copy(%x) into %y at [0, 0] : (!b), !small
  return
}

// -----

#dense = #plan.layout<[1]>
#panels = #plan.layout<[1], panels<axis = 0, width = 4, stride = 4>>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#panels, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @panels_need_a_packed_weight(%y: !b) {
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !b
  // expected-error @+1 {{should have buffer 0 packed in panels of 4, not unpacked}}
  plan.launch @copy(%w) into %y at [0, 0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
#panels = #plan.layout<[1], panels<axis = 0, width = 4, stride = 4>>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#panels, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @panels_have_the_width_of_the_packing(%y: !b) {
  %w = plan.weight dense<1.0> : tensor<4xf32>
      packed <offset = 0, shape = [4], strides = [1], width = 2> -> !b
  // expected-error @+1 {{should have buffer 0 packed in panels of 4, not of 2}}
  plan.launch @copy(%w) into %y at [0, 0] : (!b), !b
  return
}

// -----

#dense = #plan.layout<[1]>
#streamed = #plan.layout<[1], panels<axis = 0, width = 4, stride = 4, streamed = true>>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
plan.kernel @copy [#streamed, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
}
func.func @streamed_panels_need_a_workspace(%y: !b) {
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !b
  // expected-error @+1 {{should have a weight as buffer 0 and a workspace, to stream its panels}}
  plan.launch @copy(%w) into %y at [0, 0] : (!b), !b
  return
}

// -----

#gpu = #plan.device<"cuda">
!remote = !plan.buffer<[4], f32, #gpu>
func.func @a_dispatch_has_offsets(%y: !remote) {
  // expected-error @+1 {{should have 1 offsets, not 0}}
  plan.dispatch 0(%y) [n] at [] on <1> : (!remote)
  return
}

// -----

#gpu = #plan.device<"cuda">
!remote = !plan.buffer<[4], f32, #gpu>
func.func @a_transfer_changes_the_device() {
  %from = plan.alloc -> !remote
  %to = plan.alloc -> !remote
  // expected-error @+1 {{should copy between two devices, not within cuda}}
  plan.transfer %from to %to : !remote, !remote
  return
}

// -----

#gpu = #plan.device<"cuda">
!ints = !plan.buffer<[4], i64>
!remote = !plan.buffer<[4], f32, #gpu>
func.func @a_transfer_does_not_convert(%x: !remote, %y: !ints) {
  // expected-error @+1 {{should have elements of 'f32' in its destination, not of 'i64'}}
  plan.transfer %x to %y : !remote, !ints
  return
}

// -----

#gpu = #plan.device<"cuda">
!small = !plan.buffer<[3], f32>
!remote = !plan.buffer<[4], f32, #gpu>
func.func @a_transfer_copies_a_whole_buffer(%x: !remote, %y: !small) {
  // expected-error @+1 {{should have a destination of 4 elements, not 3}}
  plan.transfer %x to %y : !remote, !small
  return
}

// -----

!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
func.func @a_call_has_offsets(%x: !b, %y: !b) {
  // expected-error @+1 {{should have 2 offsets, not 1}}
  plan.call "load"(%x, %y) [] at [0] as [!t, !t] : (!b, !b)
  return
}

// -----

!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
func.func @a_call_has_types(%x: !b, %y: !b) {
  // expected-error @+1 {{should have 2 types, not 1}}
  plan.call "load"(%x, %y) [] at [0, 0] as [!t] : (!b, !b)
  return
}

// -----

!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
func.func @a_routine_takes_tensors(%x: !b, %y: !b) {
  // expected-error @+1 {{should pass tensors, not 'f32'}}
  plan.call "load"(%x, %y) [] at [0, 0] as [!t, f32] : (!b, !b)
  return
}

// -----

#gpu = #plan.device<"cuda">
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
!remote = !plan.buffer<[4], f32, #gpu>
func.func @a_routine_runs_on_the_host(%x: !b, %y: !remote) {
  // expected-error @+1 {{should have buffer 1 on cpu, not on cuda}}
  plan.call "load"(%x, %y) [] at [0, 0] as [!t, !t] : (!b, !remote)
  return
}

// -----

!t = !graph.tensor<[4], f32>
!i = !graph.tensor<[4], i32>
!b = !plan.buffer<[4], f32>
func.func @a_routine_gets_the_elements_as_they_are(%x: !b, %y: !b) {
  // expected-error @+1 {{should have elements of 'i32' in buffer 1, not of 'f32'}}
  plan.call "load"(%x, %y) [] at [0, 0] as [!t, !i] : (!b, !b)
  return
}

// -----

!ints = !plan.buffer<[4], i64>
func.func @a_dimension_of_an_input_cannot_be_bound(%x: !ints) {
  // expected-error @+1 {{should give a value to a symbol such as "#1", not to n}}
  plan.bind <n> = %x at <0> : !ints
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_size_is_an_integer(%x: !b) {
  // expected-error @+1 {{should have elements of 'i64' in its buffer, not of 'f32'}}
  plan.bind <"#1"> = %x at <0> : !b
  return
}

// -----

#gpu = #plan.device<"cuda">
!remote_flag = !plan.buffer<[], i1, #gpu>
func.func @the_host_takes_branches(%c: !remote_flag) {
  // expected-error @+1 {{should have its condition on cpu, not on cuda}}
  plan.if %c at <0> {
  ^bb0:
  } else {
  ^bb0:
  } : !remote_flag
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_condition_is_a_bool(%c: !b) {
  // expected-error @+1 {{should have elements of 'i1' in its condition, not of 'f32'}}
  plan.loop <"#1"> below <4> while %c : !b {
  ^bb0:
  }
  return
}

// -----

func.func @the_index_of_a_loop_is_a_symbol() {
  // expected-error @+1 {{should give a value to a symbol such as "#1", not to 0}}
  plan.loop <0> below <4> {
  ^bb0:
  }
  return
}

// -----

func.func @a_piece_has_a_symbol_of_its_own() {
  // expected-error @+1 {{should give a symbol such as @1, which is at least 1, some units that are known before the run}}
  plan.piece <n> of <8>
  return
}

// -----

!piece = !graph.tensor<[2, 4], f32>
!whole = !graph.tensor<[8, 4], f32>
func.func @a_piece_is_placed_along_an_axis(%x: !piece) -> !whole {
  %y = graph.loop <"#1"[0, 3]> below <4>() {
    // expected-error @+1 {{should keep its rank, and have one of those axes}}
    %placed = plan.place %x along 2 at <0> : (!piece) -> !whole
    graph.results %placed : !whole
  } : () -> !whole
  return %y : !whole
}

// -----

!piece = !graph.tensor<[2, 3], f32>
!whole = !graph.tensor<[8, 4], f32>
func.func @a_piece_spans_the_other_axes(%x: !piece) -> !whole {
  %y = graph.loop <"#1"[0, 3]> below <4>() {
    // expected-error @+1 {{should give a result of its loop, which differs from the piece only along the axis}}
    %placed = plan.place %x along 0 at <0> : (!piece) -> !whole
    graph.results %placed : !whole
  } : () -> !whole
  return %y : !whole
}
