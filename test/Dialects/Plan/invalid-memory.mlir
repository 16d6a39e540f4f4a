// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

// Where buffers, workspaces and weights lie. `plan.memory_planned` marks a finished plan, which is
// also verified as a whole.

func.func @a_workspace_is_used() {
  // expected-error @+1 {{should have 1 launch that uses it, not 0}}
  %scratch = plan.workspace <64>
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
func.func @a_workspace_is_not_shared(%x: !b, %y: !b) {
  // expected-error @+1 {{should have 1 launch that uses it, not 2}}
  %scratch = plan.workspace <64>
  plan.launch @copy(%x) into %y at [0, 0] using %scratch : (!b), !b
  plan.launch @copy(%x) into %y at [0, 0] using %scratch : (!b), !b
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
func.func @the_workspace_of_each_thread_is_aligned(%x: !b, %y: !b) {
  // expected-error @+1 {{should have a multiple of 64 bytes, not 4*n}}
  %scratch = plan.workspace <4*n>
  plan.launch @copy(%x) into %y at [0, 0] using %scratch : (!b), !b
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
func.func @a_workspace_stays_with_its_launch(%x: !b, %y: !b) {
  // expected-error @+1 {{should be used by a plan.launch in its own block}}
  %scratch = plan.workspace <64>
  plan.loop <"#1"> below <4> {
    plan.launch @copy(%x) into %y at [0, 0] using %scratch : (!b), !b
  }
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_port_is_not_in_the_arena(%x: !b) {
  // expected-error @+1 {{should lie above buffers of the arena, not above a port, a weight or a block}}
  %0 = plan.alloc above %x : !b -> !b
  return
}

// -----

#gpu = #plan.device<"cuda">
!b = !plan.buffer<[4], f32>
!remote = !plan.buffer<[4], f32, #gpu>
func.func @each_device_has_its_own_arena() {
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should have the buffers below it on cuda, not on cpu}}
  %1 = plan.alloc above %0 : !b -> !remote
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_buffer_stands_for_a_port_that_exists(%x: !b, %y: !b) {
  // expected-error @+1 {{should stand for one of the model's 2 ports, not for port 2}}
  %0 = plan.alloc for 2 -> !b
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_known_size_needs_no_block() {
  // expected-error @+1 {{should lie in the arena, not in a block, as its size does not depend on data}}
  %0 = plan.alloc in block 0 -> !b
  return
}

// -----

!b = !plan.buffer<[4], f32>
!dynamic = !plan.buffer<["#1"], f32>
func.func @an_unknown_size_has_no_place_in_the_arena() {
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should lie in a block, not in the arena, as its size depends on data}}
  %1 = plan.alloc above %0 : !b -> !dynamic
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @only_a_block_is_reserved() {
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should have a plan.alloc whose size depends on data, not '!plan.buffer<[4], f32>'}}
  plan.reserve %0 : !b
  return
}

// -----

func.func @a_weight_has_one_size() {
  // expected-error @+1 {{should have a static shape, not [n]}}
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !plan.buffer<[n], f32>
  return
}

// -----

!ints = !plan.buffer<[4], i64>
func.func @a_weight_keeps_its_type() {
  // expected-error @+1 {{should have elements of 'f32' in its buffer, not of 'i64'}}
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !ints
  return
}

// -----

!small = !plan.buffer<[3], f32>
func.func @a_weight_fills_its_buffer() {
  // expected-error @+1 {{should have a buffer of 4 elements, not 3}}
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !small
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_weight_is_aligned() {
  // expected-error @+1 {{should lie at a multiple of 64 bytes, not at 16}}
  %w = plan.weight dense<1.0> : tensor<4xf32> at 16 -> !b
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
func.func @live_buffers_do_not_overlap(%x: !b, %y: !b) attributes {plan.memory_planned} {
  // expected-note @+1 {{the lower buffer}}
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should lie above the next lower buffer that is alive at step 1, and may overlap it instead}}
  %1 = plan.alloc -> !b
  plan.launch @copy(%x) into %0 at [0, 0] : (!b), !b
  plan.launch @copy(%0) into %1 at [0, 0] : (!b), !b
  plan.launch @copy(%1) into %y at [0, 0] : (!b), !b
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
// %2 must name %0 too: they are neighbours once %1 is dead.
func.func @a_buffer_names_each_one_directly_below_it(%x: !b, %y: !b) attributes {plan.memory_planned} {
  // expected-note @+1 {{the lower buffer}}
  %0 = plan.alloc -> !b
  %1 = plan.alloc above %0 : !b -> !b
  // expected-error @+1 {{should lie above the next lower buffer that is alive at step 3, and may overlap it instead}}
  %2 = plan.alloc above %1 : !b -> !b
  plan.launch @copy(%x) into %0 at [0, 0] : (!b), !b
  plan.launch @copy(%x) into %1 at [0, 0] : (!b), !b
  plan.launch @copy(%1) into %2 at [0, 0] : (!b), !b
  plan.launch @copy(%2) into %0 at [0, 0] : (!b), !b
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
// The next iteration reads %0 again, so %1 cannot have its place.
func.func @a_buffer_lives_through_the_loop_that_reads_it(%x: !b, %y: !b) attributes {plan.memory_planned} {
  // expected-note @+1 {{the lower buffer}}
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should lie above the next lower buffer that is alive at step 2, and may overlap it instead}}
  %1 = plan.alloc -> !b
  plan.launch @copy(%x) into %0 at [0, 0] : (!b), !b
  plan.loop <"#1"> below <4> {
    plan.launch @copy(%0) into %y at [0, 0] : (!b), !b
    plan.launch @copy(%x) into %1 at [0, 0] : (!b), !b
  }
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
func.func @a_workspace_lies_above_live_buffers(%x: !b) attributes {plan.memory_planned} {
  // expected-note @+1 {{the lower buffer}}
  %0 = plan.alloc -> !b
  // expected-error @+1 {{should lie above the next lower buffer that is alive at step 0, and may overlap it instead}}
  %scratch = plan.workspace <64>
  plan.launch @copy(%x) into %0 at [0, 0] using %scratch : (!b), !b
  return
}

// -----

func.func @a_malformed_op_is_reported_first() attributes {plan.memory_planned} {
  // expected-error @+1 {{result #0 must be buffer, but got 'f32'}}
  %0 = plan.alloc -> f32
  return
}

// -----

!t = !graph.tensor<[4], f32>
!ints = !plan.buffer<[4], i64>
!dynamic = !plan.buffer<["#1"], f32>
func.func @a_finished_plan_has_blocks(%count: !ints) attributes {plan.memory_planned} {
  // expected-error @+1 {{should have a block in a finished plan}}
  %0 = plan.alloc -> !dynamic
  plan.bind <"#1"> = %count at <0> : !ints
  plan.call "sort"(%0) [] at [0] as [!t] : (!dynamic)
  return
}

// -----

!t = !graph.tensor<[4], f32>
!ints = !plan.buffer<[4], i64>
!dynamic = !plan.buffer<["#1"], f32>
func.func @live_buffers_do_not_share_a_block(%count: !ints) attributes {plan.memory_planned} {
  %0 = plan.alloc in block 0 -> !dynamic
  // expected-error @+1 {{should have block 0 to itself from step 1, but another buffer has it until step 1}}
  %1 = plan.alloc in block 0 -> !dynamic
  plan.bind <"#1"> = %count at <0> : !ints
  plan.call "sort"(%0) [] at [0] as [!t] : (!dynamic)
  plan.call "sort"(%0, %1) [] at [0, 0] as [!t, !t] : (!dynamic, !dynamic)
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @a_finished_plan_places_its_weights() attributes {plan.memory_planned} {
  // expected-error @+1 {{should have an offset in a finished plan}}
  %w = plan.weight dense<1.0> : tensor<4xf32> -> !b
  return
}

// -----

!b = !plan.buffer<[4], f32>
func.func @weights_do_not_overlap() attributes {plan.memory_planned} {
  %0 = plan.weight dense<1.0> : tensor<20xf32> at 0 -> !plan.buffer<[20], f32>
  // expected-error @+1 {{should start at byte 128 or later, where another weight ends, not at 64}}
  %1 = plan.weight dense<2.0> : tensor<4xf32> at 64 -> !b
  return
}

// -----

!dynamic = !plan.buffer<["#1"], f32>
func.func @the_size_of_a_buffer_gets_a_value() attributes {plan.memory_planned} {
  // expected-error @+1 {{uses the symbol "#1", which no op of the model gives a value}}
  %0 = plan.alloc in block 0 -> !dynamic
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
func.func @an_offset_gets_a_value(%x: !b, %y: !b) attributes {plan.memory_planned} {
  // expected-error @+1 {{uses the symbol "#1", which no op of the model gives a value}}
  plan.launch @copy(%x) into %y at ["#1", 0] : (!b), !b
  return
}

// -----

func.func @the_limit_of_a_loop_gets_a_value() attributes {plan.memory_planned} {
  // expected-error @+1 {{uses the symbol "#1", which no op of the model gives a value}}
  plan.loop <"#2"> below <"#1"> {
  ^bb0:
  }
  return
}
