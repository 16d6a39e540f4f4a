// Proves that attention gives some keys no weight.
//
// Exporters spell a causal mask or a sliding window as arithmetic on positions,
// in many ways. So the mask is not matched, but evaluated at one element whose
// position is symbolic. For a window of 4, with any `query` and `gap` from 0
// on:
//
//   key = past - 4 - gap
//   keep = attention_mask[key] & (key > past + query - 4)
//        = unknown & false

#pragma once

#include "dialects/Graph/Ops.h"

namespace onnxc {

/// How many of the `past` first keys any query sees, counted from their end.
/// None unless that is proved to be below `limit`.
std::optional<int64_t> findWindow(graph::AttentionOp op, const Size &past,
                                  int64_t limit);

/// Whether it is proved that query `i` sees no key after `past + i`.
bool isCausal(graph::AttentionOp op, const Size &past);

} // namespace onnxc
