// RUN: onnxc-opt %s --choose-strategies --cpu=x86-64-v4,x86-64-v3 | onnxc-opt | FileCheck %s
// RUN: onnxc-opt %s --choose-strategies | sed 's/, k_blocks = [0-9]*//g' \
// RUN:   | not onnxc-opt --group-kernels --assign-layouts 2>&1 | FileCheck %s --check-prefix=MISSING

!x = !graph.tensor<[rows, 64], f32>
!w = !graph.tensor<[64, 64], f32>

// The older CPU covers the same 32 columns with twice the vectors, and has registers for fewer rows.
// CHECK: #plan.strategy<"matmul.tiles"(rows = 8, vectors = 2, k_blocks = 1)
// CHECK-SAME: for "x86-64-v3"(rows = 3, vectors = 4, k_blocks = 1)
// CHECK-SAME: fast_path <"matmul.vector"(rows = 1, vectors = 2, k_blocks = 1)
// CHECK-SAME: for "x86-64-v3"(rows = 1, vectors = 4, k_blocks = 1)>>

// MISSING: a variant of matmul.tiles must have the form (rows = 1, vectors = 1, k_blocks = 1)
func.func @main(%x: !x, %w: !w) -> !x {
  %y = graph.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}
