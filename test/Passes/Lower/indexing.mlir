// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!table = !graph.tensor<[100, 8], f32>
!ids = !graph.tensor<[n], i64>
!rows = !graph.tensor<[n, 1], i64>
!updates = !graph.tensor<[n, 8], f32>

// CHECK-LABEL: @an_index_from_data_is_checked
// CHECK: graph.map
// CHECK: %[[ID:.*]] = graph.read
// CHECK-NEXT: %[[ROW:.*]] = graph.checked_index %[[ID]] in <100>
// CHECK-NEXT: graph.read %{{.*}}[%[[ROW]], 
func.func @an_index_from_data_is_checked(%table: !table, %ids: !ids) -> !u {
  %y = onnx.node "Gather" v27 (%table, %ids) : (!table, !ids) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_constant_index_is_a_view
// CHECK-NEXT: graph.slice %arg0 from [99, 0]
// CHECK-NOT: graph.map
func.func @a_constant_index_is_a_view(%table: !table) -> !u {
  %last = onnx.initializer dense<-1> : tensor<i64> -> !u
  %y = onnx.node "Gather" v27 (%table, %last) : (!table, !u) -> !u
  return %y : !u
}

// CHECK-LABEL: @scatter
// CHECK: graph.checked_index {{.*}} in <100>
// CHECK: graph.scatter sum %arg2 to %{{.*}} of %arg0
func.func @scatter(%table: !table, %rows: !rows, %updates: !updates) -> !u {
  %y = onnx.node "ScatterND" v27 (%table, %rows, %updates)
      {reduction = "add"} : (!table, !rows, !updates) -> !u
  return %y : !u
}

// CHECK-LABEL: @pad
// CHECK: graph.pad %arg0 with %{{.*}} before [1, 0] {{.*}} -> !graph.tensor<[101, 10], f32>
func.func @pad(%table: !table) -> !u {
  %pads = onnx.initializer dense<[1, 0, 0, 2]> : tensor<4xi64> -> !u
  %y = onnx.node "Pad" v27 (%table, %pads) : (!table, !u) -> !u
  return %y : !u
}
