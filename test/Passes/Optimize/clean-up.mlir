// RUN: onnxc-opt %s --clean-up | FileCheck %s

!t = !graph.tensor<[n], f32>

// CHECK-LABEL: @main
// CHECK-NEXT: graph.require at_most <n>, <8> else "first"
// CHECK-NEXT: %[[E:.*]] = graph.exp
// CHECK-NEXT: graph.add %[[E]], %[[E]]
// CHECK-NEXT: return
func.func @main(%x: !t) -> !t {
  graph.require at_most <n>, <8> else "first"
  graph.require at_most <n>, <8> else "second"
  %a = graph.exp %x : !t
  %b = graph.exp %x : !t
  %dead = graph.log %b : !t
  %y = graph.add %a, %b : !t
  return %y : !t
}
