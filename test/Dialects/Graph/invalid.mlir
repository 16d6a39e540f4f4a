// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

!t = !graph.tensor<[2, 3], f32>
func.func @constant_of_another_type() {
  // expected-error @+1 {{holds 'tensor<2xf32>', not '!graph.tensor<[2, 3], f32>'}}
  %0 = graph.constant dense<1.0> : tensor<2xf32> -> !t
  return
}

// -----

func.func @literal_of_another_type() {
  // expected-error @+1 {{holds 1 : i32, not 'f32'}}
  %0 = graph.literal 1 : i32 -> f32
  return
}

// -----

func.func @too_few_sizes() {
  // expected-error @+1 {{should give one integer for each size}}
  %0 = graph.sizes [n] : !graph.tensor<[2], i64>
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @bind_to_a_float(%x: !t) {
  // expected-error @+1 {{should read an i64}}
  graph.bind <"#1"> = %x[0, 0] : !t
  return
}

// -----

!t = !graph.tensor<[2], i64>
func.func @bind_of_an_input_dimension(%x: !t) {
  // expected-error @+1 {{should give a value to a symbol such as "#1"}}
  graph.bind <n> = %x[0] : !t
  return
}

// -----

!t = !graph.tensor<[2], i64>
func.func @bind_without_an_index(%x: !t) {
  // expected-error @+1 {{should have 1 indices, not 0}}
  graph.bind <"#1"> = %x[] : !t
  return
}

// -----

func.func @assign_to_a_number() {
  // expected-error @+1 {{should give a value to a symbol such as "#1"}}
  graph.assign <3> = <n>
  return
}

// -----

func.func @formulas_are_computed_before_the_run() {
  // expected-error @+1 {{should not name a formula that depends on data so}}
  graph.assign <"$1"> = <"#1" + 1>
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[7], f32>
func.func @reshape_to_more_elements(%x: !t) {
  // expected-error @+1 {{changes the number of elements}}
  %0 = graph.reshape %x : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[6], i32>
func.func @reshape_to_another_type(%x: !t) {
  // expected-error @+1 {{should give '!graph.tensor<[6], f32>', not '!graph.tensor<[6], i32>'}}
  %0 = graph.reshape %x : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @widen_of_f32(%x: !t) {
  // expected-error @+1 {{should give f32 for f16 or bf16, in the same shape}}
  %0 = graph.widen %x : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @transpose_with_a_repeated_axis(%x: !t) {
  // expected-error @+1 {{should have a permutation of the axes}}
  %0 = graph.transpose %x [0, 0] : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[n, 3], f32>
func.func @transpose_with_the_shape_of_its_input(%x: !t) {
  // expected-error @+1 {{should give '!graph.tensor<[3, n], f32>'}}
  %0 = graph.transpose %x [1, 0] : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[4, 3], f32>
func.func @broadcast_of_a_size_that_is_not_one(%x: !t) {
  // expected-error @+1 {{cannot stretch 2 to 4}}
  %0 = graph.broadcast %x : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[2, 3, 4], f32>
func.func @broadcast_to_another_rank(%x: !t) {
  // expected-error @+1 {{should have 2 axes, not 3}}
  %0 = graph.broadcast %x : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @slice_with_too_few_starts(%x: !t) {
  // expected-error @+1 {{should have 2 starts, not 1}}
  %0 = graph.slice %x from [0] by [1, 1] : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @slice_with_too_few_steps(%x: !t) {
  // expected-error @+1 {{should have 2 steps, not 1}}
  %0 = graph.slice %x from [0, 0] by [1] : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[1, 3], f32>
func.func @nothing_broadcasts_by_itself(%a: !t, %b: !u) {
  // expected-error @+1 {{requires the same type}}
  %0 = "graph.add"(%a, %b) : (!t, !u) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @comparison_that_gives_floats(%x: !t) {
  // expected-error @+1 {{result is a bool of the shape of lhs}}
  %0 = "graph.less"(%x, %x) : (!t, !t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[6], i32>
func.func @cast_to_another_shape(%x: !t) {
  // expected-error @+1 {{changes the shape}}
  %0 = graph.cast %x : !t to !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[2, 3], i64>
func.func @bitcast_to_another_width(%x: !t) {
  // expected-error @+1 {{changes the shape or the number of bits}}
  %0 = graph.bitcast %x : !t to !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @concat_of_nothing() {
  // expected-error @+1 {{has no inputs}}
  %0 = "graph.concat"() <{axis = 0}> : () -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @concat_along_a_missing_axis(%x: !t) {
  // expected-error @+1 {{has axis 2 for rank 2}}
  %0 = graph.concat %x, %x along 2 : (!t, !t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[2, 4], f32>
func.func @concat_of_different_widths(%a: !t, %b: !u) {
  // expected-error @+1 {{has inputs that differ off the axis}}
  %0 = graph.concat %a, %b along 0 : (!t, !u) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[2], f32>
func.func @reduce_keeps_its_axes(%x: !t) {
  // expected-error @+1 {{should give '!graph.tensor<[2, 1], f32>'}}
  %0 = graph.reduce sum %x over [1] : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @scan_of_a_matrix(%x: !t) {
  // expected-error @+1 {{should have 3 axes, not 2}}
  %0 = graph.scan sum %x : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[1], i64>
func.func @scatter_with_too_few_rows(%x: !t, %rows: !u) {
  // expected-error @+1 {{should put updates [U, C] into rows [U] of [R, C]}}
  %0 = graph.scatter %x to %rows of %x : (!t, !u, !t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @map_with_too_few_indices() {
  // expected-error @+1 {{should have a body that takes 'i64', 'i64'}}
  %0 = graph.map {
  ^bb0(%i: i64):
    graph.yield %i : i64
  } : () -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @map_that_yields_another_type() {
  // expected-error @+1 {{should yield 'f32'}}
  %0 = graph.map {
  ^bb0(%i: i64, %j: i64):
    graph.yield %i : i64
  } : () -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @read_with_too_few_indices(%x: !t) {
  %0 = graph.map %x {
  ^bb0(%i: i64, %j: i64, %input: !t):
    // expected-error @+1 {{should have 2 indices, not 1}}
    %element = graph.read %input[%i] : !t
    graph.yield %element : f32
  } : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @fold_with_too_few_indices(%x: !t) {
  %0 = graph.map %x {
  ^bb0(%i: i64, %j: i64, %input: !t):
    // expected-error @+1 {{should have a body that takes 'i64', 'i64'}}
    %sum = graph.fold sum over [2, 3] {
    ^bb0(%k: i64):
      %element = graph.read %input[%k, %k] : !t
      graph.yield %element : f32
    } : f32
    graph.yield %sum : f32
  } : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @iterate_that_yields_another_type(%x: !t) {
  %0 = graph.map %x {
  ^bb0(%i: i64, %j: i64, %input: !t):
    %first = graph.read %input[%i, %j] : !t
    // expected-error @+1 {{should yield 'f32'}}
    %last = graph.iterate <3> from %first {
    ^bb0(%step: i64, %value: f32):
      graph.yield %step : i64
    } : f32
    graph.yield %last : f32
  } : (!t) -> !t
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[1, 4, 5, 1], f32>
func.func @conv_transpose_with_other_channels(%x: !x, %w: !w) {
  // expected-error @+1 {{has channels that do not fit its filter}}
  %0 = graph.conv_transpose %x, %w strides [1] dilations [1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @fixpoint_that_yields_a_float(%x: !t) {
  %0 = graph.map %x {
  ^bb0(%i: i64, %j: i64, %input: !t):
    // expected-error @+1 {{should yield 'i64'}}
    %row = graph.fixpoint from %i {
    ^bb0(%k: i64):
      %next = graph.read %input[%k, %k] : !t
      graph.yield %next : f32
    }
    %element = graph.read %input[%row, %j] : !t
    graph.yield %element : f32
  } : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @read_outside_a_map(%x: !t, %i: i64) {
  // expected-error @+1 {{expects parent op}}
  %0 = graph.read %x[%i, %i] : !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @matmul_with_different_k(%x: !t) {
  // expected-error @+1 {{cannot multiply [2, 3] by [2, 3]}}
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  return
}

// -----

!a = !graph.tensor<[2, 2], ui8>
!b = !graph.tensor<[2, 2], i8>
func.func @bytes_are_summed_in_i32(%a: !a, %b: !b) {
  // expected-error @+1 {{should give '!graph.tensor<[2, 2], i32>'}}
  %0 = graph.matmul %a, %b : (!a, !b) -> !a
  return
}

// -----

!x = !graph.tensor<[1, k], f32>
!codes = !graph.tensor<[16, 32], ui8>
!scales = !graph.tensor<[2, 32], f32>
func.func @block_matmul_with_a_free_k(%x: !x, %codes: !codes, %scales: !scales) {
  // expected-error @+1 {{should have a static K, in whole blocks}}
  %0 = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0}
      : (!x, !codes, !scales) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 32], f32>
!codes = !graph.tensor<[8, 32], ui8>
!scales = !graph.tensor<[2, 32], f32>
func.func @block_matmul_with_too_few_codes(%x: !x, %codes: !codes, %scales: !scales) {
  // expected-error @+1 {{should have codes that fill 32-bit words in each block}}
  %0 = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0}
      : (!x, !codes, !scales) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[4, 4, 1], f32>
func.func @conv_without_an_axis_of_groups(%x: !x, %w: !w) {
  // expected-error @+1 {{should have a filter [G, M, C, window...]}}
  %0 = graph.conv %x, %w strides [1] dilations [1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[1, 4, 5, 1], f32>
func.func @conv_with_other_channels(%x: !x, %w: !w) {
  // expected-error @+1 {{has channels that do not fit its filter}}
  %0 = graph.conv %x, %w strides [1] dilations [1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[1, 4, 4, 1, 1], f32>
func.func @conv_with_a_window_of_another_rank(%x: !x, %w: !w) {
  // expected-error @+1 {{should have 4 axes, not 3}}
  %0 = graph.conv %x, %w strides [1] dilations [1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[1, 4, 4, 1], f32>
func.func @conv_with_too_many_strides(%x: !x, %w: !w) {
  // expected-error @+1 {{should have 1 strides, not 2}}
  %0 = graph.conv %x, %w strides [1, 1] dilations [1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
!w = !graph.tensor<[1, 4, 4, 1], f32>
func.func @conv_with_too_many_dilations(%x: !x, %w: !w) {
  // expected-error @+1 {{should have 1 dilations, not 2}}
  %0 = graph.conv %x, %w strides [1] dilations [1, 1] pads [0] : (!x, !w) -> !x
  return
}

// -----

!x = !graph.tensor<[1, 4, 9], f32>
func.func @pool_with_too_many_pads(%x: !x) {
  // expected-error @+1 {{should have 1 pads, not 2}}
  %0 = graph.pool max %x window [1] strides [1] dilations [1] pads [0, 0] : (!x) -> !x
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @softmax_along_a_negative_axis(%x: !t) {
  // expected-error @+1 {{has axis -1 for rank 2}}
  %0 = graph.softmax %x along -1 : (!t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[2, 1], f32>
func.func @normalize_to_another_shape(%x: !t) {
  // expected-error @+1 {{should give '!graph.tensor<[2, 3], f32>'}}
  %0 = graph.normalize %x along 1 epsilon 0.1 : (!t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[1, 3], f32>
func.func @skip_of_another_shape(%x: !t, %skip: !u) {
  // expected-error @+1 {{requires the same type}}
  %0:2 = graph.skip_normalize %x, %skip along 1 epsilon 0.1 : (!t, !u) -> (!t, !t)
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[], f32>
func.func @pad_with_too_few_pads(%x: !t, %value: !u) {
  // expected-error @+1 {{should have 2 pads, not 1}}
  %0 = graph.pad %x with %value before [0] : (!t, !u) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @rotary_of_an_odd_size(%x: !t) {
  // expected-error @+1 {{should have a last axis of even size}}
  %0 = graph.rotary %x, %x, %x : (!t, !t, !t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[4], f32>
func.func @fused_matmul_to_another_rank(%x: !t) {
  // expected-error @+1 {{should have 2 axes, not 1}}
  %0 = graph.fused_matmul %x, transposed %x scale 1.0 : (!t, !t) -> !u
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @attention_without_heads(%x: !t) {
  // expected-error @+1 {{should have operands of one rank, at least 3}}
  %0 = graph.attention %x, %x, %x {scale = 1.0, fill = 0.0} : (!t, !t, !t) -> !t
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @if_on_floats(%x: !t) {
  // expected-error @+1 {{should have a bool of rank zero as its condition}}
  graph.if %x {
    graph.results
  } else {
    graph.results
  } : (!t) -> ()
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
!u = !graph.tensor<[], i1>
func.func @if_with_an_empty_branch(%x: !t, %condition: !u) {
  // expected-error @+1 {{should have branches that give its results}}
  %0 = graph.if %condition {
    graph.results %x : !t
  } else {
    graph.results
  } : (!u) -> !t
  return
}

// -----

func.func @loop_that_ends_in_another_op() {
  // expected-error @+1 {{should have a body that ends in graph.results}}
  graph.loop <"#1"> below <3> () {
    func.return
  } : () -> ()
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @loop_that_drops_what_it_carries(%x: !t) {
  // expected-error @+1 {{should give back the types that it carries}}
  graph.loop <"#1"> below <3> (%x) {
  ^bb0(%carried: !t):
    graph.results %carried : !t
  } : (!t) -> ()
  return
}

// -----

func.func @loop_with_a_number_as_its_index() {
  // expected-error @+1 {{should give a value to a symbol such as "#1"}}
  graph.loop <0> below <3> () {
    graph.results
  } : () -> ()
  return
}

// -----

!t = !graph.tensor<[2, 3], f32>
func.func @loop_without_its_argument(%x: !t) {
  // expected-error @+1 {{should have 1 arguments, not 0}}
  %0 = graph.loop <"#1"> below <3> (%x) {
    graph.results %x : !t
  } : (!t) -> !t
  return
}

// -----

!u = !graph.tensor<[], i1>
func.func @loop_without_its_next_condition(%condition: !u) {
  // expected-error @+1 {{should have 1 values from a trip, not 0}}
  graph.loop <"#1"> below <3> () while %condition {
    graph.results
  } : (!u) -> ()
  return
}

// -----

// A sum needs a second term.
// expected-error @+2 {{expected valid keyword or string}}
// expected-error @+1 {{failed to parse Tensor parameter 'shape'}}
func.func private @size(!graph.tensor<[n +], f32>)

// -----

// A function of sizes has two arguments.
// expected-error @+2 {{expected ','}}
// expected-error @+1 {{failed to parse Tensor parameter 'shape'}}
func.func private @size(!graph.tensor<[min(n)], f32>)

// -----

// A bound has two ends.
// expected-error @+2 {{expected ','}}
// expected-error @+1 {{failed to parse Tensor parameter 'shape'}}
func.func private @size(!graph.tensor<[n[1]], f32>)

// -----

// There are three kinds of container.
// expected-error @+2 {{to be one of: sequence, optional, map}}
// expected-error @+1 {{failed to parse Container parameter 'kind'}}
func.func private @container(!graph.container<list, f32>)
