// RUN: onnxc-opt %s --group-kernels --assign-layouts --bufferize | FileCheck %s
// RUN: onnxc-opt %s --place-on-devices --group-kernels --assign-layouts --bufferize \
// RUN:   | FileCheck %s --check-prefix=GPU

!bool = !graph.tensor<[], i1>
!new = !graph.tensor<[2, seq], f32>
!all = !graph.tensor<[2, past + seq], f32>
#cache = #plan.state<"k": [2, past] to [2, past + seq] in !plan.buffer<[2, 32], f16> along 1>
#hidden = #plan.state<"h": [] to [] in !plan.buffer<[], i1>>

// On a GPU the state stays there, and the host gets a copy of what decides a branch.
// GPU: func.func @main({{.*}} %[[K:arg[0-9]+]]: !plan.buffer<[2, 32], f16, #plan.device<"cuda">>
// GPU-SAME: %[[OLD:arg[0-9]+]]: !plan.buffer<[], i1, #plan.device<"cuda">>
// GPU: plan.transfer %[[OLD]] to %[[COPY:[0-9]+]]
// GPU-NEXT: plan.if %[[COPY]]
// GPU-NEXT: plan.launch @{{.*}}neg{{.*}} into %[[K]] at [0, past]

// A kernel that writes to the cache has the strides of its capacity, and rounds.
// CHECK: plan.kernel @[[NEG:.*neg.*]] [#plan.layout<[seq, 1]>, #plan.layout<[32, 1] as f16>]

// A cache has one buffer, and any other state two. Neither is in the arena.
// CHECK: func.func @main(%[[C:[^:]*]]: {{[^%]*}}%[[NEW:[^:]*]]: {{[^%]*}}%[[Y:[^:]*]]: {{[^%]*}}{plan.output},
// CHECK-SAME: %[[K:[^:]*]]: !plan.buffer<[2, 32], f16> {plan.state_buffer = #plan.state<"k"
// CHECK-SAME: %[[OLD:[^:]*]]: !plan.buffer<[], i1> {plan.state_buffer = #plan.state<"h"
// CHECK-SAME: %[[NEXT:[^:]*]]: !plan.buffer<[], i1> {plan.state_buffer = #plan.state<"h"

// Each branch writes the new elements behind the old, and copies nothing else.
// CHECK-NEXT: plan.if %[[OLD]]
// CHECK-NEXT:   plan.launch @[[NEG]](%[[NEW]]) into %[[K]] at [0, past]
// CHECK-NEXT: } else {
// CHECK-NEXT:   plan.launch @{{.*}}copy{{.*}}(%[[NEW]]) into %[[K]] at [0, past]
// CHECK-NEXT: }
// CHECK-NEXT: plan.launch @{{.*}}copy{{.*}}(%[[C]]) into %[[NEXT]]
// CHECK-NEXT: plan.launch @{{.*}}copy{{.*}}(%[[K]]) into %[[Y]]
// CHECK-NEXT: return
func.func @main(%c: !bool, %new: !new) -> !all {
  %old = plan.state_read #hidden -> !bool
  %all = graph.if %old {
    %0 = graph.neg %new : !new
    %1 = plan.state_append #cache with %0 : (!new) -> !all
    graph.results %1 : !all
  } else {
    %1 = plan.state_append #cache with %new : (!new) -> !all
    graph.results %1 : !all
  } : (!bool) -> !all
  %next = plan.state_replace #hidden with %c : !bool
  plan.state_commit %all, %next : !all, !bool
  return %all : !all
}
