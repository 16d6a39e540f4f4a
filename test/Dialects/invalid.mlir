// RUN: onnxc-opt %s --split-input-file --verify-diagnostics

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
