// RUN: onnxc-opt %s | onnxc-opt | FileCheck %s
// RUN: onnxc-opt %s --group-kernels --assign-layouts --bufferize --verify-diagnostics

// The ops can say that each sequence has its own length, and that the cache lies
// in a GPU's memory. It is the planner that refuses the lengths.

!new = !graph.tensor<[4, seq], f32>
!all = !graph.tensor<[4, past + seq], f32>
!lengths = !graph.tensor<[4], i64>
#lengths = #plan.state<"lengths": [4] to [4] in !plan.buffer<[4], i64>>
#cache = #plan.state<"k": [4, past] to [4, past + seq]
                     in !plan.buffer<[4, 32], f32, #plan.device<"cuda">> along 1>

// CHECK: in !plan.buffer<[4, 32], f32, #plan.device<"cuda">> along 1>
// CHECK: %[[STARTS:.*]] = plan.state_read
// CHECK: plan.state_append #{{.*}} with %arg0 at %[[STARTS]]
func.func @main(%new: !new, %counts: !lengths) -> !all {
  %starts = plan.state_read #lengths -> !lengths
  // expected-error @+1 {{a cache with a length for each sequence is not implemented}}
  %all = plan.state_append #cache with %new at %starts : (!new, !lengths) -> !all
  %ends = graph.add %starts, %counts : !lengths
  %next = plan.state_replace #lengths with %ends : !lengths
  plan.state_commit %all, %next : !all, !lengths
  return %all : !all
}
