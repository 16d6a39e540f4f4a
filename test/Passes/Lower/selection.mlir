// RUN: onnxc-opt %s --lower-onnx --clean-up | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[n], f32>
!k = !graph.tensor<[1], i64>

// CHECK-LABEL: @a_count_from_data_becomes_a_symbol
// CHECK: graph.bind <[[COUNT:"#[0-9]+"]]
// CHECK: return {{.*}} : !graph.tensor<[1, [[COUNT]]
func.func @a_count_from_data_becomes_a_symbol(%x: !x) -> !u {
  %y = onnx.node "NonZero" v27 (%x) : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @sorting_is_a_routine
// CHECK: graph.bind {{.*}} = %arg1[0]
// CHECK: graph.require at_most
// CHECK: graph.call pure
func.func @sorting_is_a_routine(%x: !x, %k: !k) -> (!u, !u) {
  %values, %where = onnx.node "TopK" v27 (%x, %k) : (!x, !k) -> (!u, !u)
  return %values, %where : !u, !u
}
