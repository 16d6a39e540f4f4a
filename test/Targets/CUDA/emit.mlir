// RUN: onnxc-opt %s --ep=cuda --place-on-devices --choose-strategies --group-kernels \
// RUN:   --assign-layouts --bufferize --plan-memory --emit-cuda -o %t
// RUN: FileCheck %s < %t
// RUN: onnxc-opt %t --lower-to-llvm | FileCheck %s --check-prefix=LLVM

!table = !graph.tensor<[100, 64], f32>
!ids = !graph.tensor<[n], i64>
!y = !graph.tensor<[n, 64], f32>

// The kernels move into a module of their own, which lists their error messages.
// CHECK: gpu.module @kernels [#nvvm.target<chip = "sm_80"
// CHECK-SAME: plan.faults = ["node 'lookup': index {0} is out of range for a dimension of {1}"]

// The parameters are the fault record, the three tensors, and the size n.
// CHECK: llvm.func @k0_map(%[[FAULT:[^:]*]]: !llvm.ptr<1>,
// CHECK-SAME: {llvm.align = 16 : i64, llvm.noalias}, %arg4: i64)
// CHECK-SAME: nvvm.kernel, nvvm.maxntid = array<i32: 128>

// A thread computes one element, and records a bad index unless another thread has.
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK-NOT: scf.for
// CHECK: llvm.cmpxchg %[[FAULT]]
// CHECK-NOT: {{scf.for|plan.kernel}}

// The launch becomes a dispatch of 64 * n / 128 blocks, or of none if n is zero.
// CHECK-LABEL: func.func @main
// CHECK-COUNT-2: plan.transfer %arg
// CHECK-NEXT: plan.dispatch 0({{.*}}) [n] {{.*}} on <floordiv(n + 1, 2)*min(64*n, 1)>
// CHECK-NEXT: plan.transfer {{.*}} to %arg2

// LLVM-LABEL: llvm.func @k0_map
// LLVM-NOT: {{arith|scf}}.
// LLVM: nvvm.read.ptx.sreg.tid.x
// LLVM-NOT: {{arith|scf}}.
// LLVM: plan.dispatch
func.func @main(%table: !table, %ids: !ids) -> !y {
  %rows = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !table, %n: !ids):
    %id = graph.read %n[%i] : !ids
    %row = graph.checked_index %id in <100> for "lookup"
    %value = graph.read %t[%row, %j] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !y
  return %rows : !y
}
