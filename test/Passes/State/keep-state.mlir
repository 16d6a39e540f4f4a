// RUN: onnxc-opt %s --split-input-file --keep-state | FileCheck %s
// RUN: onnxc-opt %s --split-input-file --keep-state=stored=bf16 | FileCheck %s --check-prefix=HALF

!new = !graph.tensor<[2, seq[1, 8]], f32>
!past = !graph.tensor<[2, past[0, 32]], f32>
!all = !graph.tensor<[2, past[0, 32] + seq[1, 8]], f32>

// A concatenation that starts with the state is an append. Both ports go.
// CHECK: #state = #plan.state<"k": [2, past[0, 32]] to [2, past[0, 32] + seq[1, 8]] in !plan.buffer<[2, 32], f32> along 1>
// CHECK-LABEL: func.func @cache(%arg0: !graph.tensor<[2, seq[1, 8]], f32>) ->
// CHECK-NEXT: %[[ALL:.*]] = plan.state_append #state with %arg0
// CHECK-NEXT: %[[Y:.*]] = graph.neg %[[ALL]]
// CHECK-NEXT: plan.state_commit %[[ALL]]
// CHECK-NEXT: return %[[Y]] :
// HALF: !plan.buffer<[2, 32], bf16> along 1>
func.func @cache(%past: !past {graph.name = "k", graph.state = 0}, %new: !new)
    -> (!all {graph.state = 0}, !all) {
  %all = graph.concat %past, %new along 1 : (!past, !new) -> !all
  %y = graph.neg %all : !all
  return %all, %y : !all, !all
}

// -----

!new = !graph.tensor<[seq[1, 8]], f32>
!past = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>

// A near miss: the old elements move, so the state is replaced. It keeps its type.
// CHECK: !plan.buffer<[32], f32>>
// CHECK-LABEL: @prepends
// CHECK-NEXT: %[[PAST:.*]] = plan.state_read #state
// CHECK-NEXT: %[[ALL:.*]] = graph.concat %arg0, %[[PAST]]
// CHECK-NEXT: %[[NEXT:.*]] = plan.state_replace #state with %[[ALL]]
// CHECK-NEXT: plan.state_commit %[[NEXT]]
// HALF: !plan.buffer<[32], f32>>
func.func @prepends(%new: !new, %past: !past {graph.name = "k", graph.state = 1})
    -> (!new, !all {graph.state = 1}) {
  %all = graph.concat %new, %past along 0 : (!new, !past) -> !all
  return %new, %all : !new, !all
}

// -----

!new = !graph.tensor<[seq[1, 8]], f32>
!past = !graph.tensor<[past[0, 32]], f16>
!wide = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>
!present = !graph.tensor<[past[0, 32] + seq[1, 8]], f16>

// Kernels convert as they load and store, so the casts go.
// CHECK: !plan.buffer<[32], f16> along 0>
// CHECK-LABEL: @half_precision
// CHECK-NEXT: plan.state_append #state with %arg0 {{.*}} f32>{{$}}
// CHECK-NEXT: plan.state_commit
// HALF: !plan.buffer<[32], f16> along 0>
func.func @half_precision(%new: !new, %past: !past {graph.name = "k", graph.state = 1})
    -> (!all, !present {graph.state = 1}) {
  %wide = graph.cast %past : !past to !wide
  %all = graph.concat %wide, %new along 0 : (!wide, !new) -> !all
  %present = graph.cast %all : !all to !present
  return %all, %present : !all, !present
}

// -----

!bool = !graph.tensor<[], i1>
!new = !graph.tensor<[seq[1, 8]], f32>
!past = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>
!either = !graph.tensor<["#1"[0, 40]], f32>

// Each branch appends, and what follows the branches reads the cache in place.
// CHECK-LABEL: @merged
// CHECK-NEXT: %[[ALL:.*]] = graph.if %arg0
// CHECK-NEXT:   %[[LATER:.*]] = plan.state_append #state with %arg1
// CHECK:        graph.results %[[LATER]]
// CHECK-NEXT: } else {
// CHECK-NEXT:   graph.require equal <past[0, 32]>, <0> else "the run takes the branch that starts the cache
// CHECK:        %[[FIRST:.*]] = plan.state_append #state with %arg1
// CHECK-NEXT:   graph.results %[[FIRST]]
// CHECK:      %[[VIEW:.*]] = graph.slice %[[ALL]] from [0]
// CHECK-NEXT: graph.neg %[[VIEW]]
// CHECK-NEXT: plan.state_commit %[[ALL]]
func.func @merged(%has_past: !bool, %new: !new, %past: !past {graph.name = "k", graph.state = 1})
    -> (!either, !either {graph.state = 1}) {
  %present = graph.if %has_past {
    %all = graph.concat %past, %new along 0 : (!past, !new) -> !all
    graph.assign <"#1"[0, 40]> = <past[0, 32] + seq[1, 8]>
    %0 = graph.reshape %all : (!all) -> !either
    graph.results %0 : !either
  } else {
    graph.assign <"#1"[0, 40]> = <seq[1, 8]>
    %0 = graph.reshape %new : (!new) -> !either
    graph.results %0 : !either
  } : (!bool) -> !either
  %y = graph.neg %present : !either
  return %y, %present : !either, !either
}

// -----

!bool = !graph.tensor<[], i1>
!new = !graph.tensor<[seq[1, 8]], f32>
!past = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>

// A concatenation before the branches stays, since the other branch reads it.
// CHECK-LABEL: @concatenated_outside
// CHECK: %[[OUTER:.*]] = graph.concat
// CHECK-NEXT: graph.if
// CHECK-NEXT: plan.state_append #state with %arg1
// CHECK: } else {
// CHECK: %[[OTHER:.*]] = graph.slice %[[OUTER]]
// CHECK-NEXT: plan.state_append #state with %[[OTHER]]
func.func @concatenated_outside(%c: !bool, %new: !new, %past: !past {graph.name = "k", graph.state = 1})
    -> (!new, !all {graph.state = 1}) {
  %outer = graph.concat %past, %new along 0 : (!past, !new) -> !all
  %present = graph.if %c {
    graph.results %outer : !all
  } else {
    %other = graph.slice %outer from [0] by [1] : (!all) -> !new
    %all = graph.concat %past, %other along 0 : (!past, !new) -> !all
    graph.results %all : !all
  } : (!bool) -> !all
  return %new, %present : !new, !all
}

// -----

!bool = !graph.tensor<[], i1>
!new = !graph.tensor<[seq[1, 8]], f32>
!past = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>

// A near miss: one branch changes the old elements.
// CHECK-LABEL: @one_branch_rewrites
// CHECK-NOT: plan.state_append
// CHECK: plan.state_replace
func.func @one_branch_rewrites(%c: !bool, %new: !new, %past: !past {graph.name = "k", graph.state = 1})
    -> (!new, !all {graph.state = 1}) {
  %all = graph.concat %past, %new along 0 : (!past, !new) -> !all
  %present = graph.if %c {
    graph.results %all : !all
  } else {
    %0 = graph.neg %all : !all
    graph.results %0 : !all
  } : (!bool) -> !all
  return %new, %present : !new, !all
}

// -----

!bool = !graph.tensor<[], i1>
!new = !graph.tensor<[seq[1, 8]], f32>
!prompt = !graph.tensor<[total[1, 40]], f32>
!past = !graph.tensor<[past[0, 32]], f32>
!all = !graph.tensor<[past[0, 32] + seq[1, 8]], f32>
!either = !graph.tensor<["#1"[0, 40]], f32>

// The branch for the prompt may know its length by another name.
// CHECK-LABEL: @another_name_for_the_length
// CHECK: } else {
// CHECK: graph.require equal <total[1, 40]>, <seq[1, 8]>
// CHECK: %[[FIRST:.*]] = graph.reshape %arg2
// CHECK-NEXT: plan.state_append #state with %[[FIRST]]
func.func @another_name_for_the_length(%has_past: !bool, %new: !new, %prompt: !prompt,
                                       %past: !past {graph.name = "k", graph.state = 1})
    -> (!new, !either {graph.state = 1}) {
  %present = graph.if %has_past {
    %all = graph.concat %past, %new along 0 : (!past, !new) -> !all
    graph.assign <"#1"[0, 40]> = <past[0, 32] + seq[1, 8]>
    %0 = graph.reshape %all : (!all) -> !either
    graph.results %0 : !either
  } else {
    graph.assign <"#1"[0, 40]> = <total[1, 40]>
    %0 = graph.reshape %prompt : (!prompt) -> !either
    graph.results %0 : !either
  } : (!bool) -> !either
  return %new, %present : !new, !either
}
