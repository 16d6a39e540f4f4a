// RUN: onnxc-opt %s --fuse --trace 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=graph.rotary
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[n, 8], f32>
!half = !graph.tensor<[n, 4], f32>

// CHECK-LABEL: @rotate_half
// CHECK-NEXT: graph.rotary %arg0, %arg1, %arg2
// CHECK-NEXT: return
// TRACE: rotary: 1 match
func.func @rotate_half(%x: !t, %cos: !t, %sin: !t) -> !t {
  %a = graph.slice %x from [0, 0] by [1, 1] : (!t) -> !half
  %b = graph.slice %x from [0, 4] by [1, 1] : (!t) -> !half
  %minus_b = graph.neg %b : !half
  %turned = graph.concat %minus_b, %a along 1 : (!half, !half) -> !t
  %straight = graph.mul %cos, %x : !t
  %crossed = graph.mul %turned, %sin : !t
  %y = graph.add %crossed, %straight : !t
  return %y : !t
}

// TRACE: what is swapped is not the halves of the last axis
func.func @overlapping_parts(%x: !t, %cos: !t, %sin: !t) -> !t {
  %a = graph.slice %x from [0, 0] by [1, 1] : (!t) -> !half
  %b = graph.slice %x from [0, 3] by [1, 1] : (!t) -> !half
  %minus_b = graph.neg %b : !half
  %turned = graph.concat %minus_b, %a along 1 : (!half, !half) -> !t
  %straight = graph.mul %cos, %x : !t
  %crossed = graph.mul %turned, %sin : !t
  %y = graph.add %crossed, %straight : !t
  return %y : !t
}

// TRACE: an inner value has another user
func.func @swapped_halves_that_are_an_output(%x: !t, %cos: !t, %sin: !t) -> (!t, !t) {
  %a = graph.slice %x from [0, 0] by [1, 1] : (!t) -> !half
  %b = graph.slice %x from [0, 4] by [1, 1] : (!t) -> !half
  %minus_b = graph.neg %b : !half
  %turned = graph.concat %minus_b, %a along 1 : (!half, !half) -> !t
  %straight = graph.mul %cos, %x : !t
  %crossed = graph.mul %turned, %sin : !t
  %y = graph.add %crossed, %straight : !t
  return %y, %turned : !t, !t
}

// CHECK-LABEL: @complex_product
// CHECK-DAG: %[[COS:.*]] = graph.concat %arg1, %arg1
// CHECK-DAG: %[[SIN:.*]] = graph.concat %arg2, %arg2
// CHECK-NEXT: graph.rotary %arg0, %[[COS]], %[[SIN]]
// CHECK-NEXT: return
// TRACE: rotary: 1 match
func.func @complex_product(%x: !t, %cos: !half, %sin: !half) -> !t {
  %a = graph.slice %x from [0, 0] by [1, 1] : (!t) -> !half
  %b = graph.slice %x from [0, 4] by [1, 1] : (!t) -> !half
  %0 = graph.mul %a, %cos : !half
  %1 = graph.mul %b, %sin : !half
  %2 = graph.mul %a, %sin : !half
  %3 = graph.mul %b, %cos : !half
  %real = graph.sub %0, %1 : !half
  %imaginary = graph.add %2, %3 : !half
  %y = graph.concat %real, %imaginary along 1 : (!half, !half) -> !t
  return %y : !t
}

// TRACE: the two halves are not turned by one angle
func.func @two_angles(%x: !t, %cos: !half, %sin: !half) -> !t {
  %a = graph.slice %x from [0, 0] by [1, 1] : (!t) -> !half
  %b = graph.slice %x from [0, 4] by [1, 1] : (!t) -> !half
  %0 = graph.mul %a, %cos : !half
  %1 = graph.mul %b, %sin : !half
  %2 = graph.mul %a, %sin : !half
  %3 = graph.mul %b, %sin : !half
  %real = graph.sub %0, %1 : !half
  %imaginary = graph.add %2, %3 : !half
  %y = graph.concat %real, %imaginary along 1 : (!half, !half) -> !t
  return %y : !t
}
