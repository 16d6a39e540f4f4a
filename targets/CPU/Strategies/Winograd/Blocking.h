// How a Winograd convolution is cut into tasks, and what that costs.

#pragma once

#include "targets/CPU/Strategies/Tile.h"

namespace onnxc::cpu::winograd {

struct WinogradVariant {
  /// The m of F(m x m, 3 x 3): the side of a patch of the result.
  int64_t outputTile = 2;
  /// The register tile. Each of its rows is a patch.
  int64_t rows = 1, vectors = 1;
  int64_t tilesPerBlock = 1;

  int64_t patchesPerBlock() const { return rows * tilesPerBlock; }

  void forEachField(auto visit) {
    visit("output_tile", outputTile);
    visit("rows", rows);
    visit("vectors", vectors);
    visit("tiles_per_block", tilesPerBlock);
  }
};

/// Which axes of a convolution are transformed, and how its window is cut up.
///
/// A window that ends in 3 x 3 is transformed along both of those axes. Any
/// other is transformed along its longest, in segments of three taps. A *slot*
/// is one segment at one tap of each other axis; the products sum over the
/// slots as they do over the channels.
struct Geometry {
  /// The window must be static.
  explicit Geometry(graph::ConvOp op);

  bool isTransformed(int64_t axis) const {
    return axis == xAxis || axis == yAxis;
  }
  /// Whether the last segment has fewer than three taps.
  bool hasShortSegment() const { return window[xAxis] % 3 != 0; }

  /// These count the spatial axes. -1 stands for none.
  int64_t xAxis = -1, yAxis = -1;
  SmallVector<int64_t> window, dilations;
  /// The segments or the taps along each axis, and their product.
  Shape slotShape;
  int64_t slots;
};

/// The sizes that follow from a variant.
struct Blocking : Geometry {
  Blocking(graph::ConvOp op, const WinogradVariant &variant,
           const Machine &machine);

  /// The estimated time of the whole convolution.
  double cycles(const Machine &machine) const;

  /// The floats in a cache line. Each point's data is padded by a line, so that
  /// the points fall into different sets of the cache.
  static constexpr int64_t line = cacheLine / sizeof(float);

  /// The side of a patch in the result and in the input, and its points.
  int64_t m, side, points;
  /// Those sides along y, where they are one if that is not transformed.
  int64_t mDown, sideDown;
  /// The rows and the vectors of a tile, and the channels across it.
  int64_t height, vectors, width;
  /// The patches in a block.
  int64_t block;
  /// The channels of the input and of the result, and the panels of the latter.
  int64_t channels, results, panels;
  /// The workspace has a line that says which block it holds, a headroom for
  /// each patch, the inputs as [point, patch, slot, channel], and the products
  /// as [point, patch, width]. These count floats.
  int64_t pitch, inputsPerPoint, productsPerPoint, inputsAt, productsAt, floats;
  /// The patches along the batch and each spatial axis, and their product. With
  /// a dilation, a patch has pixels that lie that far apart.
  Shape grid;
  Size patches;
  int64_t typicalPatches;

private:
  Shape gridOver(ArrayRef<Size> result) const;
};

/// The estimated time of the same convolution with `conv.tiles`.
double directCycles(graph::ConvOp op, const Machine &machine);

} // namespace onnxc::cpu::winograd
