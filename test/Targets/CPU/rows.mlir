// RUN: onnxc-opt %s --choose-strategies --group-kernels --assign-layouts --bufferize \
// RUN:   --plan-memory --emit-cpu | FileCheck %s

!t = !graph.tensor<[4, 32], f32>

// A task is a row, and a thread's workspace holds one.
// CHECK: #plan.entry<cpu = 0, function = "k0_softmax_rows", tasks = 4,
// CHECK: plan.workspace <128>
// CHECK: llvm.func hidden @k0_softmax_rows({{.*}}, %[[WORKSPACE:[^:]*]]: !llvm.ptr)

// The prologue runs once, in the pass in which each of the eight lanes finds a maximum.
// CHECK: scf.for {{.*}} -> (vector<8xf32>)
// CHECK: arith.negf
// CHECK-NEXT: llvm.getelementptr %[[WORKSPACE]]
// CHECK-NEXT: llvm.store
// CHECK-NOT: {{arith.negf|llvm.store}}
// CHECK: vector.extract {{.*}} from vector<1xf32>

// The pass that sums the exponentials also stores them, so the last pass only scales.
// CHECK: scf.for {{.*}} -> (vector<8xf32>)
// CHECK: llvm.intr.fmuladd
// CHECK: llvm.getelementptr %[[WORKSPACE]]
// CHECK-NEXT: llvm.store
// CHECK: arith.divf
// CHECK: scf.for
// CHECK-NEXT: llvm.getelementptr %[[WORKSPACE]]
// CHECK-NEXT: llvm.load
// CHECK-NEXT: arith.mulf
// CHECK-NOT: {{arith.negf|fmuladd|scf.for}}
func.func @main(%x: !t) -> !t {
  %negated = graph.neg %x : !t
  %y = graph.softmax %negated along 1 : (!t) -> !t
  return %y : !t
}
