// `graph.scan` and `graph.scatter`, which must walk one axis in order. These
// emit the work of one task; a target divides the other axes into tasks.

#pragma once

#include "targets/Common/Tensors.h"

namespace onnxc {

/// Each lane of `span` scans a row of its own. `rows` gives their positions on
/// the two axes around the scanned one.
void emitScanOfRows(Tensors &k, graph::ScanOp op, const Point &rows,
                    const Span &span);

/// The elements of a scatter's result that one task alone writes.
struct ScatterPart {
  /// Every `rowStep`-th row, from a `firstRow` that is less than that.
  Int firstRow;
  int64_t rowStep;
  /// Emits its argument for each vector of the part's columns.
  using ColumnBody = function_ref<void(Lanes column, const Span &active)>;
  function_ref<void(ColumnBody)> forEachColumn;
};

/// Copies the part from the input, unless that is the same memory, and then
/// goes through all updates for those that fall into it. So updates of one
/// element apply in the order given.
void emitScatterOfPart(Tensors &k, graph::ScatterOp op,
                       const ScatterPart &part);

} // namespace onnxc
