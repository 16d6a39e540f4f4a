// RUN: onnxc-opt %s --split-input-file --ep=cuda --place-on-devices --choose-strategies \
// RUN:   --group-kernels --assign-layouts --bufferize --plan-memory --emit-cuda \
// RUN:   | FileCheck %s --implicit-check-not='{{scf.for|llvm.load|nvvm.shfl|nvvm.barrier}}'

// A warp takes a short row, which is loaded once and stays in registers. The maximum and the sum
// take five shuffles each.
// CHECK-LABEL: llvm.func @k0_cuda_softmax_rows_32
// CHECK: llvm.load {{.*}} -> f32
// CHECK-COUNT-10: nvvm.shfl.sync bfly
// CHECK: llvm.store
!t = !graph.tensor<[n, 32], f32>
func.func @main(%x: !t) -> !t {
  %y = graph.softmax %x along 1 : (!t) -> !t
  return %y : !t
}

// -----

// A block takes a long row, and each pass loads it again, four elements to a thread. The eight
// warps combine their sums through shared memory.
// CHECK-LABEL: llvm.func @k0_cuda_normalize_rows_256
// CHECK-SAME: plan.shared_bytes = 32
// CHECK: scf.for
// CHECK: llvm.load {{.*}} !llvm.ptr<1> -> vector<4xf32>
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK: llvm.store {{.*}} !llvm.ptr<3>
// CHECK: nvvm.barrier0
// CHECK: llvm.load {{.*}} !llvm.ptr<3>
// CHECK-COUNT-3: nvvm.shfl.sync bfly
// CHECK: math.sqrt
// CHECK: scf.for
// CHECK: llvm.load {{.*}} !llvm.ptr<1> -> vector<4xf32>
// CHECK: llvm.store {{.*}} vector<4xf32>, !llvm.ptr<1>
!t = !graph.tensor<[n, 16384], f32>
func.func @main(%x: !t) -> !t {
  %y = graph.normalize rms %x along 1 epsilon 0.125 : (!t) -> !t
  return %y : !t
}
