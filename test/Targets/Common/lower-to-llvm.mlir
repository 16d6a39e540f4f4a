// RUN: onnxc-opt %s --lower-to-llvm | FileCheck %s --implicit-check-not='{{(arith|math|scf|vector)\.}}'

// CHECK-LABEL: llvm.func @loops_become_branches
// CHECK: llvm.cond_br
// CHECK: llvm.shufflevector
// CHECK: llvm.fadd {{.*}} : vector<8xf32>
// CHECK: llvm.br
llvm.func @loops_become_branches(%count: i64, %x: f32, %start: vector<8xf32>) -> vector<8xf32> {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %result = scf.for %i = %zero to %count step %one iter_args(%sum = %start) -> vector<8xf32> : i64 {
    %lanes = vector.broadcast %x : f32 to vector<8xf32>
    %next = arith.addf %sum, %lanes : vector<8xf32>
    scf.yield %next : vector<8xf32>
  }
  llvm.return %result : vector<8xf32>
}

// The intrinsics for these functions, and a strict fma, would be calls of the C library.
// CHECK-LABEL: llvm.func @elementary_functions_become_polynomials
// CHECK-NOT: {{llvm.call|llvm.intr.(log|fma)}}
// CHECK: llvm.intr.fmuladd
// CHECK-NOT: {{llvm.call|llvm.intr.(log|fma)}}
llvm.func @elementary_functions_become_polynomials(%x: f32) -> f32 {
  %log = math.log %x : f32
  %erf = math.erf %log : f32
  llvm.return %erf : f32
}

// CHECK-LABEL: llvm.func @equal_ops_are_merged
// CHECK-NEXT: %[[ROOT:.*]] = llvm.intr.sqrt(%arg0)
// CHECK-NEXT: llvm.fadd %[[ROOT]], %[[ROOT]]
llvm.func @equal_ops_are_merged(%x: f32) -> f32 {
  %a = math.sqrt %x : f32
  %b = math.sqrt %x : f32
  %sum = arith.addf %a, %b : f32
  llvm.return %sum : f32
}
