// State: the tensors that a context keeps from one run to the next.
//
// A #plan.state describes one such tensor, and four ops say what a run does
// with it. This is a KV cache, and the hidden state of a recurrent cell:
//
//   %all = plan.state_append #cache with %keys    the old keys, then the new
//   %old = plan.state_read #hidden
//   %new = plan.state_replace #hidden with %next
//   plan.state_commit %all, %new
//
// An update never overwrites what `state_read` gives: an append writes past its
// end, and a replacement goes to a second buffer. So the updates are pure, and
// passes may move them like any other op. They take effect at the commit, which
// only a run that succeeds reaches.
//
// `bufferize` turns the buffers into arguments of the model, and marks each
// with its #plan.state.

#pragma once

#include "dialects/Plan/Ops.h"

namespace onnxc::plan {

/// Null unless `op` reads or updates a state.
StateAttr stateNamedBy(Operation *op);

/// The state whose next value a tensor is, or null. That is so for the result
/// of an append or a replacement, and of a `graph.if` whose branches each
/// update the state and give its next value.
StateAttr stateUpdatedBy(Value tensor);

/// The state in whose buffer a tensor lies, or null: it is the state's value
/// before the run, or its next value. A view lies where its root does.
StateAttr stateHolding(Value root);

/// Null if the model has no state, or is bufferized.
StateCommitOp findCommit(func::FuncOp model);

/// The states of a model in the order of its inputs, before or after
/// `bufferize`.
SmallVector<StateAttr> statesOf(func::FuncOp model);

} // namespace onnxc::plan
