// RUN: onnxc-opt %s --fuse --ep-file=%S/everything.json --trace 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=normalize
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[n, 8], f32>
!mean = !graph.tensor<[n, 1], f32>
!row = !graph.tensor<[1, 8], f32>
!one = !graph.tensor<[1, 1], f32>

//===--- layer-norm -------------------------------------------------------===//

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: graph.normalize %arg0 along 1 epsilon 1.250000e-01
// CHECK-NEXT: return
// TRACE: layer-norm: 1 match
func.func @layer_norm(%x: !t) -> !t {
  %count = graph.literal 8.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %sum = graph.reduce sum %x over [1] : (!t) -> !mean
  %mean = graph.div %sum, %count : !mean
  %means = graph.broadcast %mean : (!mean) -> !t
  %centered = graph.sub %x, %means : !t
  %square = graph.mul %centered, %centered : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %deviation = graph.sqrt %guarded : !mean
  %divisor = graph.broadcast %deviation : (!mean) -> !t
  %y = graph.div %centered, %divisor : !t
  return %y : !t
}

// TRACE: what is subtracted is not the mean along the same axis
func.func @mean_of_another_tensor(%x: !t, %other: !t) -> !t {
  %count = graph.literal 8.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %sum = graph.reduce sum %other over [1] : (!t) -> !mean
  %mean = graph.div %sum, %count : !mean
  %means = graph.broadcast %mean : (!mean) -> !t
  %centered = graph.sub %x, %means : !t
  %square = graph.mul %centered, %centered : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %deviation = graph.sqrt %guarded : !mean
  %divisor = graph.broadcast %deviation : (!mean) -> !t
  %y = graph.div %centered, %divisor : !t
  return %y : !t
}

//===--- rms-norm ---------------------------------------------------------===//

// CHECK-LABEL: @rms_norm
// CHECK-NEXT: graph.normalize rms %arg0 along 1 epsilon 1.250000e-01
// CHECK-NEXT: return
// TRACE: rms-norm: 1 match
func.func @rms_norm(%x: !t) -> !t {
  %count = graph.literal 8.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %square = graph.mul %x, %x : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %power = graph.literal -0.5 : f32 -> !mean
  %inverse = graph.pow %guarded, %power : !mean
  %factor = graph.broadcast %inverse : (!mean) -> !t
  %y = graph.mul %factor, %x : !t
  return %y : !t
}

// TRACE: the mean is not of the square of what is divided
func.func @square_of_another_tensor(%x: !t, %other: !t) -> !t {
  %count = graph.literal 8.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %square = graph.mul %other, %other : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %deviation = graph.sqrt %guarded : !mean
  %divisor = graph.broadcast %deviation : (!mean) -> !t
  %y = graph.div %x, %divisor : !t
  return %y : !t
}

// TRACE: it is over several axes
func.func @mean_of_all_elements(%x: !t) -> !t {
  %count = graph.literal 8.0 : f32 -> !one
  %epsilon = graph.literal 0.125 : f32 -> !one
  %square = graph.mul %x, %x : !t
  %squares = graph.reduce sum %square over [0, 1] : (!t) -> !one
  %variance = graph.div %squares, %count : !one
  %guarded = graph.add %variance, %epsilon : !one
  %deviation = graph.sqrt %guarded : !one
  %divisor = graph.broadcast %deviation : (!one) -> !t
  %y = graph.div %x, %divisor : !t
  return %y : !t
}

// TRACE: a sum is not divided by its number of elements
func.func @unbiased_variance(%x: !t) -> !t {
  %count = graph.literal 7.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %square = graph.mul %x, %x : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %deviation = graph.sqrt %guarded : !mean
  %divisor = graph.broadcast %deviation : (!mean) -> !t
  %y = graph.div %x, %divisor : !t
  return %y : !t
}

// TRACE: the deviation has another user
func.func @deviation_that_is_an_output(%x: !t) -> (!t, !mean) {
  %count = graph.literal 8.0 : f32 -> !mean
  %epsilon = graph.literal 0.125 : f32 -> !mean
  %square = graph.mul %x, %x : !t
  %squares = graph.reduce sum %square over [1] : (!t) -> !mean
  %variance = graph.div %squares, %count : !mean
  %guarded = graph.add %variance, %epsilon : !mean
  %deviation = graph.sqrt %guarded : !mean
  %divisor = graph.broadcast %deviation : (!mean) -> !t
  %y = graph.div %x, %divisor : !t
  return %y, %deviation : !t, !mean
}

//===--- skip-norm --------------------------------------------------------===//

// CHECK-LABEL: @skip_norm
// CHECK-NEXT: %[[Y:.*]], %[[SUM:.*]] = graph.skip_normalize %arg0, %arg1 along 1
// CHECK-NEXT: return %[[Y]], %[[SUM]]
// TRACE: skip-norm: 1 match
func.func @skip_norm(%x: !t, %skip: !t) -> (!t, !t) {
  %sum = graph.add %x, %skip : !t
  %y = graph.normalize %sum along 1 epsilon 0.125 : (!t) -> !t
  return %y, %sum : !t, !t
}

// CHECK-LABEL: @a_bias_is_no_residual
// CHECK: graph.normalize
// TRACE: what is added is broadcast, and so no residual
func.func @a_bias_is_no_residual(%x: !t, %row: !row) -> !t {
  %bias = graph.broadcast %row : (!row) -> !t
  %sum = graph.add %x, %bias : !t
  %y = graph.normalize %sum along 1 epsilon 0.125 : (!t) -> !t
  return %y : !t
}
