// RUN: onnxc-opt %s --fuse --ep-file=%S/everything.json --trace 2> %t \
// RUN:   | FileCheck %s --implicit-check-not=graph.fused_matmul
// RUN: FileCheck %s --check-prefix=TRACE < %t

!x = !graph.tensor<[2, 2], f32>
!row = !graph.tensor<[1, 2], f32>
!column = !graph.tensor<[2, 1], f32>

//===--- fold-scale -------------------------------------------------------===//

// (x W + 1) * [10, 100]  ->  x (W * [10, 100]) + [10, 100]
// CHECK-LABEL: @scale_goes_into_the_weights
// CHECK-DAG: %[[W:.*]] = graph.constant dense<{{\[\[}}1.000000e+01, 2.000000e+02], [3.000000e+01, 4.000000e+02]]>
// CHECK: %[[P:.*]] = graph.matmul %arg0, %[[W]]
// CHECK-NOT: graph.mul
// CHECK: graph.add %[[P]]
// CHECK-NEXT: return
// TRACE: fold-scale: 1 match
func.func @scale_goes_into_the_weights(%x: !x) -> !x {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !x
  %row = graph.constant dense<[[10.0, 100.0]]> : tensor<1x2xf32> -> !row
  %gain = graph.broadcast %row : (!row) -> !x
  %one = graph.literal 1.0 : f32 -> !x
  %product = graph.matmul %x, %w : (!x, !x) -> !x
  %sum = graph.add %product, %one : !x
  %y = graph.mul %sum, %gain : !x
  return %y : !x
}

// TRACE: the factor varies along another axis than the channels
func.func @scale_for_each_row(%x: !x) -> !x {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !x
  %column = graph.constant dense<[[10.0], [100.0]]> : tensor<2x1xf32> -> !column
  %gain = graph.broadcast %column : (!column) -> !x
  %product = graph.matmul %x, %w : (!x, !x) -> !x
  %y = graph.mul %product, %gain : !x
  return %y : !x
}

// TRACE: the factor could make a weight infinite
func.func @huge_scale(%x: !x) -> !x {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !x
  %row = graph.constant dense<[[1.0e20, 1.0]]> : tensor<1x2xf32> -> !row
  %gain = graph.broadcast %row : (!row) -> !x
  %product = graph.matmul %x, %w : (!x, !x) -> !x
  %y = graph.mul %product, %gain : !x
  return %y : !x
}

// TRACE: the weights are shared, and would be stored twice
func.func @shared_weights(%x: !x) -> !x {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !x
  %row = graph.constant dense<[[10.0, 100.0]]> : tensor<1x2xf32> -> !row
  %gain = graph.broadcast %row : (!row) -> !x
  %product = graph.matmul %x, %w : (!x, !x) -> !x
  %scaled = graph.mul %product, %gain : !x
  %y = graph.matmul %scaled, %w : (!x, !x) -> !x
  return %y : !x
}

!halves = !graph.tensor<[2, 2], f16>

// TRACE: the weights are halves, and would become f32
func.func @weights_in_f16(%x: !x) -> !x {
  %stored = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf16> -> !halves
  %w = graph.cast %stored : !halves to !x
  %row = graph.constant dense<[[10.0, 100.0]]> : tensor<1x2xf32> -> !row
  %gain = graph.broadcast %row : (!row) -> !x
  %product = graph.matmul %x, %w : (!x, !x) -> !x
  %y = graph.mul %product, %gain : !x
  return %y : !x
}

//===--- fold-padding -----------------------------------------------------===//

!signal = !graph.tensor<[1, 4, 9], f32>
!padded = !graph.tensor<[1, 4, 11], f32>
!filter = !graph.tensor<[1, 4, 4, 4], f32>
!scalar = !graph.tensor<[], f32>

// CHECK-LABEL: @padding_goes_into_the_convolution
// CHECK-NEXT: graph.conv %arg0, %arg1 strides [1] dilations [1] pads [3]
// CHECK-NEXT: return
// TRACE: fold-padding: 1 match
func.func @padding_goes_into_the_convolution(%x: !signal, %w: !filter) -> !signal {
  %zero = graph.literal 0.0 : f32 -> !scalar
  %padded = graph.pad %x with %zero before [0, 0, 2] : (!signal, !scalar) -> !padded
  %y = graph.conv %padded, %w strides [1] dilations [1] pads [1] : (!padded, !filter) -> !signal
  return %y : !signal
}

// CHECK-LABEL: @padding_with_ones
// CHECK: graph.pad
// TRACE: the padding is not zero
func.func @padding_with_ones(%x: !signal, %w: !filter) -> !signal {
  %one = graph.literal 1.0 : f32 -> !scalar
  %padded = graph.pad %x with %one before [0, 0, 2] : (!signal, !scalar) -> !padded
  %y = graph.conv %padded, %w strides [1] dilations [1] pads [1] : (!padded, !filter) -> !signal
  return %y : !signal
}

!narrow = !graph.tensor<[1, 3, 11], f32>

// CHECK-LABEL: @padded_channels
// CHECK: graph.pad
// TRACE: the batch or the channels are padded
func.func @padded_channels(%x: !narrow, %w: !filter) -> !signal {
  %zero = graph.literal 0.0 : f32 -> !scalar
  %padded = graph.pad %x with %zero before [0, 1, 0] : (!narrow, !scalar) -> !padded
  %y = graph.conv %padded, %w strides [1] dilations [1] pads [1] : (!padded, !filter) -> !signal
  return %y : !signal
}

//===--- fused-matmul -----------------------------------------------------===//

!cube = !graph.tensor<[4, 4, 4], f32>

// CHECK-LABEL: @transposed_and_scaled
// CHECK-NEXT: graph.fused_matmul %arg0, transposed %arg1 scale 5.000000e-01
// CHECK-NEXT: return
// TRACE: fused-matmul: 1 match
func.func @transposed_and_scaled(%a: !cube, %b: !cube) -> !cube {
  %half = graph.literal 0.5 : f32 -> !cube
  %transposed = graph.transpose %b [0, 2, 1] : (!cube) -> !cube
  %product = graph.matmul %a, %transposed : (!cube, !cube) -> !cube
  %y = graph.mul %product, %half : !cube
  return %y : !cube
}

// TRACE: the transpose moves a batch axis
func.func @transposed_batch(%a: !cube, %b: !cube) -> !cube {
  %transposed = graph.transpose %b [1, 0, 2] : (!cube) -> !cube
  %y = graph.matmul %a, %transposed : (!cube, !cube) -> !cube
  return %y : !cube
}
