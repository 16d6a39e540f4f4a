// RUN: onnxc-opt %s | onnxc-opt | FileCheck %s

// A finished plan that comes close to each rule of the verifier, and keeps them all.

#gpu = #plan.device<"cuda">
#dense = #plan.layout<[1]>
!t = !graph.tensor<[4], f32>
!b = !plan.buffer<[4], f32>
!remote = !plan.buffer<[4], f32, #gpu>
!dynamic = !plan.buffer<["#1"], f32>
!count = !plan.buffer<[], i64>

// CHECK-LABEL: plan.kernel @copy
// CHECK: entries = [#plan.entry<cpu = 0, function = "fast", {{.*}} unless = <n>>,
plan.kernel @copy [#dense, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {entries = [
  #plan.entry<cpu = 0, function = "fast", tasks = 1, cycles = 1, flops = 0, bytes = 32, unless = <n>>,
  #plan.entry<cpu = 1, function = "older", tasks = 1, cycles = 1, flops = 0, bytes = 32>,
  #plan.entry<cpu = 0, function = "copy", tasks = 1, cycles = 1, flops = 0, bytes = 32>]}

// This device works on the host's buffers.
// CHECK-LABEL: plan.kernel @unpack
// CHECK-SAME: #plan.layout<[1], panels<axis = 0, width = 4, stride = 4, streamed = true> as f16>
// CHECK: #plan.device<"npu", hostMemory = true>
plan.kernel @unpack [
    #plan.layout<[1], panels<axis = 0, width = 4, stride = 4, streamed = true> as f16>, #dense] {
^bb0(%x: !t):
  plan.yield %x : !t
} {plan.device = #plan.device<"npu", hostMemory = true>}

// CHECK-LABEL: func.func @main
func.func @main(%count: !count, %y: !b {plan.output})
    attributes {plan.memory_planned, plan.streams_weights} {
  // The first two are never alive together, and the last is in another arena.
  %0 = plan.alloc -> !b
  %1 = plan.alloc -> !b
  // CHECK: plan.alloc above %0, %1
  %2 = plan.alloc above %0, %1 : !b, !b -> !b
  // CHECK: plan.alloc for 1 -> !plan.buffer<[4], f32, #plan.device<"cuda">>
  %3 = plan.alloc for 1 -> !remote
  // CHECK-COUNT-2: plan.alloc in block 0
  %4 = plan.alloc in block 0 -> !dynamic
  %5 = plan.alloc in block 0 -> !dynamic
  // CHECK: packed <offset = 0, shape = [3], strides = [1], width = 4> at 0
  %w = plan.weight dense<1.0> : tensor<3xf16>
      packed <offset = 0, shape = [3], strides = [1], width = 4> at 0 -> !plan.buffer<[1, 4], f16>

  // CHECK: %[[SCRATCH:.*]] = plan.workspace <64*n> above %0
  // CHECK: plan.launch @unpack{{.*}} using %[[SCRATCH]]
  %scratch = plan.workspace <64*n> above %0 : !b
  plan.launch @unpack(%w) into %0 at [0, 0] using %scratch : (!plan.buffer<[1, 4], f16>), !b
  plan.launch @copy(%0) into %2 at [0, 0] : (!b), !b
  plan.launch @copy(%2) into %1 at [0, 0] : (!b), !b
  plan.transfer %1 to %3 : !b, !remote
  plan.dispatch 0(%3) [n] at [0] on <1> : (!remote)
  plan.transfer %3 to %y : !remote, !b

  plan.bind <"#1"> = %count at <0> : !count
  // CHECK: plan.loop <"#2"> below <"#1">
  plan.loop <"#2"> below <"#1"> {
    // CHECK: plan.reserve %4 keeping
    plan.reserve %4 keeping : !dynamic
    plan.launch @copy(%y) into %4 at [0, "#2"] : (!b), !dynamic
  }
  plan.call "load"(%4, %y) [] at [0, 0] as [!t, !t] : (!dynamic, !b)
  plan.reserve %5 : !dynamic
  plan.launch @copy(%y) into %5 at [0, 0] : (!b), !dynamic
  return
}
