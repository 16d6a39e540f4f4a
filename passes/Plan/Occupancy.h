// Two structures that say which parts of an arena are in use at each step.
// Neither grows with the number of pairs of buffers that are alive together.

#pragma once

#include "dialects/Plan/Lifetimes.h"

#include <map>

namespace onnxc {

/// From one offset up to another, exclusive.
using ByteRange = std::pair<int64_t, int64_t>;

/// The bytes that are taken at each step.
class Occupancy {
public:
  explicit Occupancy(int64_t steps);

  void take(Lifetimes::Span life, ByteRange range);
  /// All that is taken at some step of a life, in order. They may overlap.
  SmallVector<ByteRange> during(Lifetimes::Span life) const;

private:
  /// Calls `visit` for the fewest nodes that make up a life, and with `isWhole`
  /// false for those above them.
  void eachNode(Lifetimes::Span life,
                function_ref<void(size_t node, bool isWhole)> visit) const;

  /// A segment tree. The steps are its leaves, and node `n` has the children
  /// `2n` and `2n + 1`. Ranges that touch are merged.
  struct Node {
    /// The ranges that are taken at all of the node's steps, and those that are
    /// taken at any of them.
    std::vector<ByteRange> throughout, sometime;
  };
  std::vector<Node> nodes;
};

/// The highest buffer at each step, while they are added from the bottom up.
class Skyline {
public:
  /// Puts a buffer on top, and returns those that it then lies directly above.
  SmallVector<Value> cover(Lifetimes::Span life, Value buffer);
  /// Null if no buffer is alive then.
  Value at(int64_t step) const {
    return std::prev(tops.upper_bound(step))->second;
  }

private:
  /// Each entry applies from its step up to the step of the next entry.
  std::map<int64_t, Value> tops{{0, Value()}};
};

} // namespace onnxc
