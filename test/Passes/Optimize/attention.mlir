// RUN: onnxc-opt %s --fuse --role=vision --trace 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=graph.attention
// RUN: FileCheck %s --check-prefix=TRACE < %t
// RUN: onnxc-opt %s --fuse --role=encoder 2>&1 > /dev/null \
// RUN:   | FileCheck %s --check-prefix=ENCODER
// RUN: onnxc-opt %s --fuse --role=encoder --ep=portable --trace 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PORTABLE --implicit-check-not=warning \
// RUN:     --implicit-check-not=graph.attention

// PORTABLE: attention: skipped: the EP lacks it

!q = !graph.tensor<[4, s, 8], f32>
!v = !graph.tensor<[4, t, 8], f32>
!keys = !graph.tensor<[4, 8, t], f32>
!scores = !graph.tensor<[4, s, t], f32>
!mask = !graph.tensor<[4, s, t], i1>

// CHECK-LABEL: @scaled_with_a_bias
// CHECK-NEXT: graph.attention %arg0, %arg1, %arg2 bias %arg3 {{.*}}scale = 2.500000e-01
// CHECK-NEXT: return
// TRACE: attention: 1 match
func.func @scaled_with_a_bias(%q: !q, %k: !v, %v: !v, %bias: !scores) -> !q {
  %four = graph.literal 4.0 : f32 -> !scores
  %keys = graph.transpose %k [0, 2, 1] : (!v) -> !keys
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %scaled = graph.div %product, %four : !scores
  %scores = graph.add %bias, %scaled : !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

// CHECK-LABEL: @capped_and_masked
// CHECK: graph.attention {{.*}} keep %arg3
// CHECK-SAME: fill = -1.000000e+04 : f64, scale = 3.000000e+01 : f64, softcap = 3.000000e+01
// TRACE: attention: 1 match
func.func @capped_and_masked(%q: !q, %keys: !keys, %v: !v, %keep: !mask) -> !q {
  %cap = graph.literal 30.0 : f32 -> !scores
  %low = graph.literal -1.0e4 : f32 -> !scores
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %curve = graph.tanh %product : !scores
  %capped = graph.mul %curve, %cap : !scores
  %scores = graph.select %keep, %capped, %low : !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

// PyTorch gives a row that sees no key weights of zero.
// CHECK-LABEL: @nan_becomes_zero
// CHECK: graph.attention {{.*}} zeroesNaN
// TRACE: attention: 1 match
func.func @nan_becomes_zero(%q: !q, %keys: !keys, %v: !v) -> !q {
  %zero = graph.literal 0.0 : f32 -> !scores
  %true = graph.literal true -> !mask
  %scores = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %soft = graph.softmax %scores along 2 : (!scores) -> !scores
  %is_number = graph.equal %soft, %soft : !scores
  %is_nan = graph.xor %is_number, %true : !mask
  %weights = graph.select %is_nan, %zero, %soft : !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

!shared = !graph.tensor<[1, t, 8], f32>

// CHECK-LABEL: @shared_heads_are_not_repeated
// CHECK-NEXT: graph.attention %arg0, %arg1, %arg2
// TRACE: attention: 1 match
func.func @shared_heads_are_not_repeated(%q: !q, %k: !shared, %v: !shared) -> !q {
  %all_k = graph.broadcast %k : (!shared) -> !v
  %all_v = graph.broadcast %v : (!shared) -> !v
  %keys = graph.transpose %all_k [0, 2, 1] : (!v) -> !keys
  %scores = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %all_v : (!scores, !v) -> !q
  return %y : !q
}

// A conformer adds its position scores before it scales.
// CHECK-LABEL: @biased_and_then_scaled
// CHECK: %[[BIAS:.*]] = graph.mul %arg3
// CHECK: graph.attention {{.*}} bias %[[BIAS]] {{.*}}scale = 5.000000e-01
// TRACE: attention: 1 match
func.func @biased_and_then_scaled(%q: !q, %keys: !keys, %v: !v, %bias: !scores) -> !q {
  %half = graph.literal 0.5 : f32 -> !scores
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %biased = graph.add %product, %bias : !scores
  %scores = graph.mul %biased, %half : !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

// DeBERTa masks its position scores too.
// CHECK-LABEL: @biased_and_then_masked
// CHECK: %[[BIAS:.*]] = graph.select %arg4, %arg3
// CHECK: graph.attention {{.*}} keep %arg4 bias %[[BIAS]]
// TRACE: attention: 1 match
func.func @biased_and_then_masked(%q: !q, %keys: !keys, %v: !v, %bias: !scores, %keep: !mask) -> !q {
  %low = graph.literal -1.0e4 : f32 -> !scores
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %biased = graph.add %product, %bias : !scores
  %scores = graph.select %keep, %biased, %low : !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

!windows = !graph.tensor<[2, 2, s, t], f32>

// Swin adds the mask of its shifted windows with the batch split in two.
// CHECK-LABEL: @windows
// CHECK: graph.attention {{.*}} bias
// TRACE: attention: 1 match
func.func @windows(%q: !q, %keys: !keys, %v: !v, %bias: !scores, %mask: !windows) -> !q {
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %biased = graph.add %product, %bias : !scores
  %split = graph.reshape %biased : (!scores) -> !windows
  %masked = graph.add %split, %mask : !windows
  %scores = graph.reshape %masked : (!windows) -> !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

// TRACE: the scores are not a product that is scaled and masked
// ENCODER: warning: the EP 'cpu' expects attention in a model of the role encoder, and none was fused: the scores are not
func.func @biased_and_then_capped(%q: !q, %keys: !keys, %v: !v, %bias: !scores) -> !q {
  %product = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %biased = graph.add %product, %bias : !scores
  %scores = graph.tanh %biased : !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

// TRACE: the softmax is not along the keys
func.func @softmax_over_the_queries(%q: !q, %keys: !keys, %v: !v) -> !q {
  %scores = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %weights = graph.softmax %scores along 1 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y : !q
}

!matrix = !graph.tensor<[8, 8], f32>

// TRACE: the keys or the values have no axis of heads
func.func @two_dense_layers(%x: !q, %a: !matrix, %b: !matrix) -> !q {
  %hidden = graph.matmul %x, %a : (!q, !matrix) -> !q
  %weights = graph.softmax %hidden along 2 : (!q) -> !q
  %y = graph.matmul %weights, %b : (!q, !matrix) -> !q
  return %y : !q
}

// TRACE: the numbers of keys and of values are not proved equal
func.func @values_of_another_length(%q: !q, %keys: !keys, %v: !q) -> !q {
  %scores = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !q) -> !q
  return %y : !q
}

// TRACE: the scores or the weights have another user
func.func @weights_that_are_an_output(%q: !q, %keys: !keys, %v: !v) -> (!q, !scores) {
  %scores = graph.matmul %q, %keys : (!q, !keys) -> !scores
  %weights = graph.softmax %scores along 2 : (!scores) -> !scores
  %y = graph.matmul %weights, %v : (!scores, !v) -> !q
  return %y, %weights : !q, !scores
}

!doubles = !graph.tensor<[4, 8, 8], f64>

// TRACE: the EP does not fuse attention for double
func.func @doubles(%x: !doubles) -> !doubles {
  %scores = graph.matmul %x, %x : (!doubles, !doubles) -> !doubles
  %weights = graph.softmax %scores along 2 : (!doubles) -> !doubles
  %y = graph.matmul %weights, %x : (!doubles, !doubles) -> !doubles
  return %y : !doubles
}
