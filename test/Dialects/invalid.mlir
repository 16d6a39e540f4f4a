// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

func.func @nothing_broadcasts_by_itself(%a: !graph.tensor<[n], f32>, %b: !graph.tensor<[m], f32>) {
  // expected-error @+1 {{requires the same type}}
  %0 = "graph.add"(%a, %b) : (!graph.tensor<[n], f32>, !graph.tensor<[m], f32>) -> !graph.tensor<[n], f32>
  return
}

// -----

func.func @transpose(%x: !graph.tensor<[n, 3], f32>) {
  // expected-error @+1 {{should give '!graph.tensor<[3, n], f32>'}}
  %0 = graph.transpose %x [1, 0] : (!graph.tensor<[n, 3], f32>) -> !graph.tensor<[n, 3], f32>
  return
}

// -----

func.func @matmul(%x: !graph.tensor<[2, 3], f32>) {
  // expected-error @+1 {{cannot multiply [2, 3] by [2, 3]}}
  %0 = graph.matmul %x, %x : (!graph.tensor<[2, 3], f32>, !graph.tensor<[2, 3], f32>) -> !graph.tensor<[2, 3], f32>
  return
}

// -----

!t = !graph.tensor<[2, 2], f32>
func.func @views_stay_outside_groups(%x: !t) {
  // expected-error @+1 {{cannot hold graph.transpose}}
  %0 = plan.group %x {
  ^bb0(%a: !t):
    %1 = graph.transpose %a [1, 0] : (!t) -> !t
    plan.yield %1 : !t
  } : (!t) -> !t
  return
}

// -----

func.func @a_copy_for_each_case(%x: !onnx.unknown) {
  // expected-error @+1 {{should have a region with one argument for each case}}
  onnx.specialize %x [1, 2] {
  ^bb0(%y: !onnx.unknown):
    onnx.fail "it is invalid"
  } : (!onnx.unknown) -> ()
  return
}

// -----

func.func @formulas_are_computed_before_the_run() {
  // expected-error @+1 {{should not name a formula that depends on data so}}
  graph.assign <"$1"> = <"#1" + 1>
  return
}
