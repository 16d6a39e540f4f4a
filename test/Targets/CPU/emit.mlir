// RUN: onnxc-opt %s --group-kernels --assign-layouts --bufferize --plan-memory --emit-cpu -o %t
// RUN: FileCheck %s < %t
// RUN: onnxc-opt %t --lower-to-llvm | FileCheck %s --check-prefix=LLVM

!table = !graph.tensor<[100, 64], f32>
!ids = !graph.tensor<[n], i64>
!y = !graph.tensor<[n, 64], f32>

// The plan stays, and its kernel names the function and says how the work divides.
// CHECK: plan.kernel @k0_exp
// CHECK: entries = [#plan.entry<cpu = 0, function = "k0_exp", tasks = {{.*}}n{{.*}}>]

// An embedding reads one id, and then whole vectors of its row. Only the loop
// over the rows can be long, and polls for a cancel.
// CHECK-LABEL: llvm.func hidden @k0_exp
// CHECK: scf.for
// CHECK-NEXT: llvm.call @onnxc.poll
// CHECK-NOT: {{gather|poll}}
// CHECK: llvm.call @onnxc_runtime_reject
// CHECK: llvm.load {{.*}} -> vector<8xf32>
// CHECK-NOT: {{gather|call @onnxc.poll}}

// The exponential is a polynomial, and no call.
// LLVM-NOT: llvm.intr.exp
// LLVM: llvm.intr.fmuladd
// LLVM-NOT: llvm.intr.exp
func.func @main(%table: !table, %ids: !ids) -> !y {
  %rows = graph.map %table, %ids {
  ^bb0(%i: i64, %j: i64, %t: !table, %n: !ids):
    %id = graph.read %n[%i] : !ids
    %row = graph.checked_index %id in <100> for "lookup"
    %value = graph.read %t[%row, %j] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !y
  %y = graph.exp %rows : !y
  return %y : !y
}
