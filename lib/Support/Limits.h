// What a file may ask for. Each limit is far above any real model, and keeps a
// small file from taking the compiler's stack or an exponential time.
// docs/limits.md lists them for users.

#pragma once

#include <cstdint>

namespace onnxc {

/// The largest value of a free dimension. Exporters write this number for "to
/// the end", so with it as a bound such slices simplify.
constexpr int64_t maxDimension = INT32_MAX;
/// Of one tensor. It is far enough below 2^63 that no byte offset wraps.
constexpr double maxElements = 0x1p48;
/// Of a tensor of the model. Those within a lowering may have more axes.
constexpr int64_t maxRank = 32;
/// Of a tensor whose rank differs between runs, when nothing else limits that.
constexpr int64_t maxOpenRank = 8;

/// Of a batch whose sequences each have a state of their own.
constexpr int64_t maxSequences = 256;

/// Of subgraphs in subgraphs.
constexpr int64_t maxNesting = 200;
/// Of brackets in a text, or messages in a binary file. Readers recurse on
/// those, and a subgraph takes up to five.
constexpr int64_t maxSyntaxNesting = 5 * maxNesting + 24;
/// Of loops whose carried shapes change. Each is lowered at least twice.
constexpr int64_t maxGrowingLoopNesting = 8;
/// A few functions that each call the next twice would otherwise never finish.
constexpr int64_t maxInlinedNodes = 5'000'000;

/// A dimension whose formula is longer gets a name.
constexpr int64_t maxDimensionLength = 64;
/// An element of a small tensor whose formula is longer is computed during a
/// run.
constexpr int64_t maxFormulaLength = 500;
/// Of the number of a tensor's elements, once that is multiplied out.
constexpr int64_t maxFormulaTerms = 1024;

} // namespace onnxc
