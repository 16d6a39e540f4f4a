// RUN: onnxc-opt %s --choose-strategies --group-kernels --assign-layouts --bufferize | FileCheck %s

!x = !graph.tensor<[1, 40], f32>
!w = !graph.tensor<[40, 40], f32>

// Equal kernels are one, and so is their weight, with its transpose packed away.
// CHECK: plan.kernel @[[K:k0_matmul_vector_[0-9x]+]]
// CHECK-NOT: plan.kernel
// CHECK: func.func @main({{.*}}, %[[Y:.*]]: !plan.buffer<[1, 40], f32> {plan.output})
// CHECK: %[[W:.*]] = plan.weight {{.*}} strides = [1, 40]
// CHECK: %[[T:.*]] = plan.alloc
// CHECK: plan.launch @[[K]](%arg0, %[[W]]) into %[[T]]
// CHECK-NEXT: plan.launch @[[K]](%[[T]], %[[W]]) into %[[Y]]
func.func @main(%x: !x) -> !x {
  %stored = graph.constant dense<1.0> : tensor<40x40xf32> -> !w
  %w = graph.transpose %stored [1, 0] : (!w) -> !w
  %0 = graph.matmul %x, %w : (!x, !w) -> !x
  %1 = graph.matmul %0, %w : (!x, !w) -> !x
  return %1 : !x
}
