// RUN: onnxc-opt %s --inline-and-convert=lenient=true | FileCheck %s

!u = !onnx.unknown
!x = !graph.tensor<[2, 3, 4], f32>

// CHECK-NOT: func.func private
func.func private @"l:soft:"(%a: !u) -> !u attributes {onnx.defaults = {from = 1}} {
  %b = onnx.node "Softmax" v11 (%a) {axis = #onnx.reference<"from">} : (!u) -> !u
  return %b : !u
}

// A carried value keeps its rank, so the call is converted as one of rank 3.
// CHECK-LABEL: @in_a_loop
// CHECK: "Loop" v27
// CHECK-NOT: "soft"
// CHECK: "Flatten"
// CHECK: "Softmax" v27
// CHECK: %[[R:.*]] = onnx.node "Reshape"
// CHECK: onnx.yield %{{.*}}, %[[R]]
func.func @in_a_loop(%n: !graph.tensor<[], i64>, %x: !x) -> !u {
  %none = onnx.absent
  %y = onnx.node "Loop" v16 (%n, %none, %x) {body = #onnx.unread<"a subgraph">} {
  ^bb0(%i: !u, %go: !u, %carried: !u):
    %next = onnx.node "l":"soft" v1 (%carried) : (!u) -> !u
    onnx.yield %go, %next : !u, !u
  } : (!graph.tensor<[], i64>, none, !x) -> !u
  return %y : !u
}

// A scanned slice has rank 2, where axis 1 is the last and nothing is flattened.
// CHECK-LABEL: @in_a_scan
// CHECK-NOT: "Flatten"
// CHECK: "Softmax" v27 {{.*}} {axis = 1 : i64} : (!graph.tensor<[3, 4], f32>)
func.func @in_a_scan(%x: !x) -> !u {
  %y = onnx.node "Scan" v16 (%x) {body = #onnx.unread<"a subgraph">, num_scan_inputs = 1} {
  ^bb0(%slice: !u):
    %soft = onnx.node "l":"soft" v1 (%slice) : (!u) -> !u
    onnx.yield %soft : !u
  } : (!x) -> !u
  return %y : !u
}

// CHECK-LABEL: @scan_8_has_a_batch_axis
// CHECK: "Scan" v27 (%arg0)
// CHECK-NEXT: ^bb0(%[[ONE:.*]]: !graph.tensor<[3, 4], f32>):
// CHECK-NEXT: "Scan" v27 (%[[ONE]]) {{.*}} scan_input_directions = array<i64: 1>
// CHECK-NEXT: ^bb0(%{{.*}}: !graph.tensor<[4], f32>):
func.func @scan_8_has_a_batch_axis(%x: !x) -> !u {
  %none = onnx.absent
  %y = onnx.node "Scan" v8 (%none, %x)
      {body = #onnx.unread<"a subgraph">, directions = array<i64: 1>, num_scan_inputs = 1} {
  ^bb0(%slice: !u):
    onnx.yield %slice : !u
  } : (none, !x) -> !u
  return %y : !u
}

// CHECK-LABEL: @a_schema_body_stands_in_for_a_lowering
// CHECK-NOT: "HannWindow"
// CHECK: "Cos"
// CHECK: "Cast" v27 {{.*}}to = 11
func.func @a_schema_body_stands_in_for_a_lowering() -> !u {
  %size = onnx.initializer dense<8> : tensor<i64> -> !u
  %y = onnx.node "HannWindow" v17 (%size) {output_datatype = 11} : (!u) -> !u
  return %y : !u
}

// CHECK-LABEL: @ops_that_cannot_be_lowered_are_converted_too
// CHECK: "TopK" v27 (%arg0, %{{.*}})
// CHECK: "ScatterElements" v27
// CHECK: "GridSample" v27 {{.*}} {mode = "linear"}
// CHECK: "DFT" v27 (%{{.*}}, %{{.*}}, %{{.*}})
// CHECK: "RoiAlign" v27 {{.*}} "output_half_pixel"
// CHECK: "LpPool" v27 {{.*}} p = 2 : i64
// CHECK: "Tile" v27 {{.*}} -> !graph.tensor<[2, 6, 4], f32>
func.func @ops_that_cannot_be_lowered_are_converted_too(%x: !x) -> !u {
  %v, %i = onnx.node "TopK" v1 (%x) {k = 2} : (!x) -> (!u, !u)
  %0 = onnx.node "Scatter" v9 (%x, %i, %v) : (!x, !u, !u) -> !u
  %unknown = onnx.node "acme":"Frobnicate" v1 (%0) : (!u) -> !u
  %1 = onnx.node "GridSample" v16 (%unknown, %x) : (!u, !x) -> !u
  %2 = onnx.node "DFT" v17 (%unknown) : (!u) -> !u
  %3 = onnx.node "RoiAlign" v10 (%1, %2, %i) : (!u, !u, !u) -> !u
  %4 = onnx.node "LpPool" v1 (%3) {kernel_shape = array<i64: 2>} : (!u) -> !u
  %two = onnx.initializer dense<2.0> : tensor<f32> -> !u
  %one = onnx.initializer dense<1.0> : tensor<f32> -> !u
  %5 = onnx.node "Tile" v1 (%x, %two, %one) : (!x, !u, !u) -> !u
  return %5 : !u
}
