// Optimum merges a decoder for the prompt and one for later tokens with an If,
// and leaves two things to the program that calls it. These put them into the
// graph.

#pragma once

#include "lib/Support/LLVM.h"

#include <map>
#include <onnx/onnx_pb.h>

namespace onnxc {

/// A branch gives an empty constant for a state that it does not change. Has it
/// give the state, and returns the names of those states.
std::vector<std::string>
passUnchangedState(::onnx::GraphProto &graph,
                   const std::map<std::string, std::string> &pairs);

/// Replaces the input `use_cache_branch` by whether this cache has any element.
void chooseBranchByCache(::onnx::GraphProto &graph, const std::string &cache);

} // namespace onnxc
