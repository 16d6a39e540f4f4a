// The footprint of a `graph.map`, from the arithmetic on its indices.

#pragma once

#include "passes/Pieces/Rows.h"
#include "passes/SizeFacts.h"

namespace onnxc {

Footprint footprintOfMap(graph::MapOp map, int64_t axis,
                         const SizeFacts &facts);

/// Makes a map compute the rows from `first` on, and read these pieces.
void moveIndices(graph::MapOp map, int64_t axis, const Size &first,
                 ArrayRef<Piece> inputs);

} // namespace onnxc
