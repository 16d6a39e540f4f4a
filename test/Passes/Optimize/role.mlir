// RUN: split-file %s %t
// RUN: onnxc-opt %t/decoder.mlir --fuse --trace 2>&1 | FileCheck %s -DROLE=decoder
// RUN: onnxc-opt %t/encoder.mlir --fuse --trace 2>&1 | FileCheck %s -DROLE=encoder
// RUN: onnxc-opt %t/vision.mlir --fuse --trace 2>&1 | FileCheck %s -DROLE=vision
// RUN: onnxc-opt %t/embedding.mlir --fuse --trace 2>&1 | FileCheck %s -DROLE=embedding

// CHECK: role: [[ROLE]] (inferred)

//--- decoder.mlir
// Attention, and an output that extends an input along the tokens.
!t = !graph.tensor<[1, 2, n, 8], f32>
!all = !graph.tensor<[1, 2, 2*n, 8], f32>
func.func @main(%x: !t, %past: !t) -> (!t, !all) {
  %all = graph.concat %past, %x along 2 : (!t, !t) -> !all
  %y = graph.attention %x, %all, %all {scale = 1.0, fill = 0.0} : (!t, !all, !all) -> !t
  return %y, %all : !t, !all
}

//--- encoder.mlir
!t = !graph.tensor<[1, 2, n, 8], f32>
func.func @main(%x: !t) -> !t {
  %y = graph.attention %x, %x, %x {scale = 1.0, fill = 0.0} : (!t, !t, !t) -> !t
  return %y : !t
}

//--- vision.mlir
!t = !graph.tensor<[1, 3, 8, 8], f32>
!w = !graph.tensor<[1, 3, 3, 1, 1], f32>
func.func @main(%x: !t, %w: !w) -> !t {
  %y = graph.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0] : (!t, !w) -> !t
  return %y : !t
}

//--- embedding.mlir
!table = !graph.tensor<[100], f32>
!ids = !graph.tensor<[n], i64>
!t = !graph.tensor<[n], f32>
func.func @main(%table: !table, %ids: !ids) -> !t {
  %y = graph.map %table, %ids {
  ^bb0(%i: i64, %values: !table, %rows: !ids):
    %id = graph.read %rows[%i] : !ids
    %row = graph.checked_index %id in <100> for "lookup"
    %value = graph.read %values[%row] : !table
    graph.yield %value : f32
  } : (!table, !ids) -> !t
  return %y : !t
}
