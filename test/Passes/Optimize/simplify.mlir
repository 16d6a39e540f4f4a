// RUN: onnxc-opt %s --simplify --trace 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=TRACE < %t

!t = !graph.tensor<[n], f32>
!bools = !graph.tensor<[n], i1>

//===--- identities -------------------------------------------------------===//

// CHECK-LABEL: @neutral_operands
// CHECK-NEXT: return %arg0, %arg1
// TRACE: identities: 4 matches
func.func @neutral_operands(%x: !t, %flags: !bools) -> (!t, !bools) {
  %zero = graph.literal 0.0 : f32 -> !t
  %one = graph.literal 1.0 : f32 -> !t
  %true = graph.literal true -> !bools
  %sum = graph.add %zero, %x : !t
  %product = graph.mul %sum, %one : !t
  %quotient = graph.div %product, %one : !t
  %both = graph.and %true, %flags : !bools
  return %quotient, %both : !t, !bools
}

// CHECK-LABEL: @zero_on_the_left_of_a_difference
// CHECK: graph.sub
func.func @zero_on_the_left_of_a_difference(%x: !t) -> !t {
  %zero = graph.literal 0.0 : f32 -> !t
  %y = graph.sub %zero, %x : !t
  return %y : !t
}

// CHECK-LABEL: @almost_zero
// CHECK: graph.add
// TRACE: the constant is close to 0, and not exactly that
func.func @almost_zero(%x: !t) -> !t {
  %tiny = graph.literal 1.0e-30 : f32 -> !t
  %y = graph.add %x, %tiny : !t
  return %y : !t
}

//===--- cast-pairs -------------------------------------------------------===//

!i1 = !graph.tensor<[n], i1>
!i8 = !graph.tensor<[n], i8>
!ui8 = !graph.tensor<[n], ui8>
!i16 = !graph.tensor<[n], i16>
!i32 = !graph.tensor<[n], i32>
!ui32 = !graph.tensor<[n], ui32>
!i64 = !graph.tensor<[n], i64>
!f16 = !graph.tensor<[n], f16>
!bf16 = !graph.tensor<[n], bf16>
!f32 = !graph.tensor<[n], f32>
!f64 = !graph.tensor<[n], f64>

// CHECK-LABEL: @f32_through_f64
// CHECK-NEXT: return %arg0
// TRACE: cast-pairs: 1 match
func.func @f32_through_f64(%x: !f32) -> !f32 {
  %there = graph.cast %x : !f32 to !f64
  %back = graph.cast %there : !f64 to !f32
  return %back : !f32
}

// CHECK-LABEL: @i16_through_f32
// CHECK-NEXT: return %arg0
// TRACE: cast-pairs: 1 match
func.func @i16_through_f32(%x: !i16) -> !i16 {
  %there = graph.cast %x : !i16 to !f32
  %back = graph.cast %there : !f32 to !i16
  return %back : !i16
}

// CHECK-LABEL: @ui8_through_i16
// CHECK-NEXT: return %arg0
// TRACE: cast-pairs: 1 match
func.func @ui8_through_i16(%x: !ui8) -> !ui8 {
  %there = graph.cast %x : !ui8 to !i16
  %back = graph.cast %there : !i16 to !ui8
  return %back : !ui8
}

// CHECK-LABEL: @i1_through_i8
// CHECK-NEXT: return %arg0
// TRACE: cast-pairs: 1 match
func.func @i1_through_i8(%x: !i1) -> !i1 {
  %there = graph.cast %x : !i1 to !i8
  %back = graph.cast %there : !i8 to !i1
  return %back : !i1
}

// CHECK-LABEL: @f64_through_f32
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @f64_through_f32(%x: !f64) -> !f64 {
  %there = graph.cast %x : !f64 to !f32
  %back = graph.cast %there : !f32 to !f64
  return %back : !f64
}

// CHECK-LABEL: @i32_through_f32
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @i32_through_f32(%x: !i32) -> !i32 {
  %there = graph.cast %x : !i32 to !f32
  %back = graph.cast %there : !f32 to !i32
  return %back : !i32
}

// CHECK-LABEL: @f32_through_i64
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @f32_through_i64(%x: !f32) -> !f32 {
  %there = graph.cast %x : !f32 to !i64
  %back = graph.cast %there : !i64 to !f32
  return %back : !f32
}

// CHECK-LABEL: @i8_through_ui32
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @i8_through_ui32(%x: !i8) -> !i8 {
  %there = graph.cast %x : !i8 to !ui32
  %back = graph.cast %there : !ui32 to !i8
  return %back : !i8
}

// CHECK-LABEL: @ui8_through_i8
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @ui8_through_i8(%x: !ui8) -> !ui8 {
  %there = graph.cast %x : !ui8 to !i8
  %back = graph.cast %there : !i8 to !ui8
  return %back : !ui8
}

// CHECK-LABEL: @i8_through_i1
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @i8_through_i1(%x: !i8) -> !i8 {
  %there = graph.cast %x : !i8 to !i1
  %back = graph.cast %there : !i1 to !i8
  return %back : !i8
}

// CHECK-LABEL: @f16_through_bf16
// CHECK-COUNT-2: graph.cast
// TRACE: the type in between loses something
func.func @f16_through_bf16(%x: !f16) -> !f16 {
  %there = graph.cast %x : !f16 to !bf16
  %back = graph.cast %there : !bf16 to !f16
  return %back : !f16
}
