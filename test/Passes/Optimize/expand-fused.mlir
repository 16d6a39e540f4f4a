// RUN: onnxc-opt %s --expand-fused --ep=portable | FileCheck %s
// RUN: onnxc-opt %s --expand-fused --ep-file=%S/everything.json \
// RUN:   | FileCheck %s --check-prefix=KEPT

!t = !graph.tensor<[2, 8, 8], f32>
!mask = !graph.tensor<[2, 8, 8], i1>

// CHECK-LABEL: @attention
// CHECK: graph.transpose %arg1 [0, 2, 1]
// CHECK: graph.matmul %arg0
// CHECK: graph.tanh
// CHECK: graph.select %arg3
// CHECK: %[[WEIGHTS:.*]] = graph.softmax {{.*}} along 2
// CHECK-NEXT: graph.matmul %[[WEIGHTS]], %arg2
// KEPT: graph.attention
func.func @attention(%q: !t, %k: !t, %v: !t, %keep: !mask) -> !t {
  %y = graph.attention %q, %k, %v keep %keep {scale = 0.5, fill = -1.0e4, softcap = 30.0}
      : (!t, !t, !t, !mask) -> !t
  return %y : !t
}

// CHECK-LABEL: @rotary
// CHECK: graph.map {{.*}}
// CHECK: graph.neg
// CHECK: -> !graph.tensor<[2, 8, 2, 4], f32>
// KEPT: graph.rotary
func.func @rotary(%x: !t, %cos: !t, %sin: !t) -> !t {
  %y = graph.rotary %x, %cos, %sin : (!t, !t, !t) -> !t
  return %y : !t
}

// The graph.normalize that this gives is expanded in turn.
// CHECK-LABEL: @skip_normalize
// CHECK-NEXT: %[[SUM:.*]] = graph.add %arg0, %arg1
// CHECK-NEXT: graph.mul %[[SUM]], %[[SUM]]
// CHECK: graph.sqrt
// CHECK: %[[Y:.*]] = graph.div %[[SUM]]
// CHECK-NEXT: return %[[Y]], %[[SUM]]
// KEPT: graph.skip_normalize
func.func @skip_normalize(%x: !t, %skip: !t) -> (!t, !t) {
  %y, %sum = graph.skip_normalize rms %x, %skip along 2 epsilon 0.125 : (!t, !t) -> (!t, !t)
  return %y, %sum : !t, !t
}

// The mean is subtracted twice, which removes the rounding error of the first.
// CHECK-LABEL: @normalize
// CHECK-COUNT-2: graph.sub
// CHECK: graph.sqrt
// KEPT: graph.normalize
func.func @normalize(%x: !t) -> !t {
  %y = graph.normalize %x along 2 epsilon 0.125 : (!t) -> !t
  return %y : !t
}

// CHECK-LABEL: @activate
// CHECK-NEXT: %[[X:.*]] = graph.add %arg0, %arg1
// CHECK-NEXT: %[[GATE:.*]] = graph.sigmoid %[[X]]
// CHECK-NEXT: %[[SILU:.*]] = graph.mul %[[X]], %[[GATE]]
// CHECK-NEXT: graph.mul %[[SILU]], %arg2
// KEPT: graph.activate
func.func @activate(%x: !t, %bias: !t, %factor: !t) -> !t {
  %y = graph.activate silu %x plus %bias : !t times %factor : !t : !t -> !t
  return %y : !t
}

// CHECK-LABEL: @fused_matmul
// CHECK-NEXT: %[[A:.*]] = graph.transpose %arg0 [0, 2, 1]
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul %[[A]], %arg1
// CHECK: graph.mul %[[PRODUCT]]
// KEPT: graph.fused_matmul
func.func @fused_matmul(%a: !t, %b: !t) -> !t {
  %y = graph.fused_matmul transposed %a, %b scale 0.5 : (!t, !t) -> !t
  return %y : !t
}

!codes = !graph.tensor<[4, 8], ui8>
!scales = !graph.tensor<[1, 8], f32>

// CHECK-LABEL: @block_matmul
// CHECK-NOT: graph.block_matmul
// CHECK: graph.shift_right
// KEPT: graph.block_matmul
func.func @block_matmul(%x: !t, %codes: !codes, %scales: !scales) -> !t {
  %y = graph.block_matmul %x, %codes, %scales {bits = 4, accuracy = 0}
      : (!t, !codes, !scales) -> !t
  return %y : !t
}

!coarse = !graph.tensor<[1, 8, 4], f32>
!fine = !graph.tensor<[1, 8, 8], f32>
!filter = !graph.tensor<[1, 8, 8, 2], f32>

// CHECK-LABEL: @conv_transpose_stays_on_a_cpu
// CHECK-NEXT: graph.conv_transpose
func.func @conv_transpose_stays_on_a_cpu(%x: !coarse, %w: !filter) -> !fine {
  %y = graph.conv_transpose %x, %w strides [2] dilations [1] pads [0] : (!coarse, !filter) -> !fine
  return %y : !fine
}

!image = !graph.tensor<[1, 3, 8], f32>
!few = !graph.tensor<[1, 3, 8, 2], f32>

// CHECK-LABEL: @conv_transpose_to_few_channels
// CHECK-NOT: graph.conv_transpose
// CHECK: graph.conv %arg0
func.func @conv_transpose_to_few_channels(%x: !coarse, %w: !few) -> !image {
  %y = graph.conv_transpose %x, %w strides [2] dilations [1] pads [0] : (!coarse, !few) -> !image
  return %y : !image
}
