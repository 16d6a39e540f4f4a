// Rearranges one weight as a `#plan.packing` says.
//
// A packed weight is a sequence of *lines* of equal length, and any range of
// them can be packed on its own. For a K x N matrix in panels of 16 columns, a
// line is 16 elements of one row, and the first K lines are the first panel.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace onnxc {

/// The fields of a `#plan.packing`, which Plan.td describes.
struct PanelFormat {
  int64_t offset;
  llvm::ArrayRef<int64_t> shape, strides;
  int64_t width, group;
  llvm::ArrayRef<double> transform;
};

class PanelPacker {
public:
  /// `elements` need not be aligned. With a transform they are floats.
  PanelPacker(const char *elements, int64_t elementBytes,
              const PanelFormat &format);

  int64_t lineBytes() const { return columns.perPanel * group * elementBytes; }
  int64_t lineCount() const { return panelCount() * linesPerPanel(); }

  /// Writes the lines from `begin` up to `end`.
  void pack(int64_t begin, int64_t end, char *out) const;

private:
  /// Strides are in bytes.
  struct Axis {
    int64_t size = 1, stride = 0;
  };
  struct Columns : Axis {
    int64_t perPanel = 1;
  };
  struct Range {
    int64_t begin, end;
  };

  int64_t panelCount() const;
  int64_t matrixCount() const;
  int64_t linesPerMatrix() const;
  int64_t linesPerPanel() const;
  const char *matrixStart(int64_t matrix) const;

  void copyPanels(Range panels, Range lines, char *out) const;
  void copyLines(int64_t panel, Range lines, char *out) const;
  void transformLines(int64_t panel, Range lines, char *out) const;

  /// The source is a batch of matrices.
  const char *source;
  llvm::SmallVector<Axis> batch;
  Axis rows;
  Columns columns;
  int64_t elementBytes, group;
  llvm::ArrayRef<double> transform;
};

/// The number of denormal numbers among these floats, which need not be
/// aligned.
uint64_t countDenormals(llvm::ArrayRef<char> floats);

} // namespace onnxc
