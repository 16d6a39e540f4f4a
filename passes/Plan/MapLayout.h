// A map that samples an image gathers along its rows, but reads the same place
// in every channel. With the channels innermost it loads whole vectors, which
// can repay a copy of the image.

#pragma once

#include "dialects/Plan/Ops.h"

#include <map>

namespace onnxc {

struct MapLayout {
  /// The axis of the result that is to be innermost.
  int64_t vectorAxis;
  /// The inputs of the group to copy first, by position, and their new orders.
  std::map<unsigned, Axes> copies;
};

/// Nothing unless the group has a map, and is faster in another layout than
/// with its inputs as they are and its vectors along `axis`.
std::optional<MapLayout> findMapLayout(plan::GroupOp group, int64_t axis);

} // namespace onnxc
