// RUN: onnxc-opt %s --place-on-devices --choose-strategies --group-kernels --narrow-results \
// RUN:   | FileCheck %s --implicit-check-not=plan.stored
// RUN: onnxc-opt %s --choose-strategies --group-kernels --narrow-results \
// RUN:   | FileCheck %s --check-prefix=CPU --implicit-check-not=plan.stored

// The CPU does not ask for narrow results.
// CPU: plan.group

!t = !graph.tensor<[64, 64], f32>
!sums = !graph.tensor<[64, 1], f32>

// The second product writes the caller's buffer, which stays f32.
// CHECK-LABEL: @between_two_products
// CHECK: plan.yield
// CHECK-NEXT: plan.stored = f16
// CHECK: graph.matmul
func.func @between_two_products(%x: !t) -> !t attributes {graph.precision = f16} {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.matmul %0, %x : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @a_factor_behind_a_view
// CHECK: graph.exp
// CHECK-NEXT: plan.yield
// CHECK-NEXT: plan.stored = bf16
func.func @a_factor_behind_a_view(%x: !t) -> !t attributes {graph.precision = bf16} {
  %0 = graph.exp %x : !t
  %1 = graph.transpose %0 [1, 0] : (!t) -> !t
  %2 = graph.matmul %1, %x : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @a_reduction_needs_the_range_of_f32
func.func @a_reduction_needs_the_range_of_f32(%x: !t) -> !sums attributes {graph.precision = f16} {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.reduce sum %0 over [1] : (!t) -> !sums
  return %1 : !sums
}

// CHECK-LABEL: @tf32_is_stored_as_f32
func.func @tf32_is_stored_as_f32(%x: !t) -> !t attributes {graph.precision = tf32} {
  %0 = graph.matmul %x, %x : (!t, !t) -> !t
  %1 = graph.matmul %0, %x : (!t, !t) -> !t
  return %1 : !t
}
