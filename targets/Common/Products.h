// Matrix products and convolutions, as the tiled kernels of every target see
// them.

#pragma once

#include "dialects/Graph/Ops.h"

namespace onnxc {

/// `batches` independent products of [rows, K] by [K, columns]. In the
/// terms of BLAS, the rows are M and the columns N.
struct Product {
  Size batches, rows, columns, kSize;
};

/// The part that each axis of a `graph.matmul`'s result plays. When the batch
/// shares one right-hand matrix, as it shares a layer's weights, its rows make
/// one tall product.
struct MatMulAxes {
  explicit MatMulAxes(Operation *op);

  int64_t column;
  int64_t kAxis; ///< The K axis of the right-hand operand. N is the next axis.
  Axes batch, rows;
  Product product;
};

/// The batches are the groups, the rows the pixels of the result, and the
/// columns its channels.
Product productOfConv(graph::ConvOp op);
/// The batch and the spatial axes.
Axes pixelAxes(graph::ConvOp op);
/// The shape of an input that would hold every window, padding included.
Shape paddedShape(graph::ConvOp op);
/// Whether a window may lie partly outside the input, along its axis `k`.
bool reachesPadding(graph::ConvOp op, size_t k);

/// The floating-point operations of an op's products, by the direct algorithm.
/// Zero for an op that is no product.
Size flopsOf(Operation *op);

//===--- Answers to `whyUnsupported` that the targets share ---------------===//

std::optional<std::string> unlessF32(Operation *op);
/// Each of these also requires f32.
std::optional<std::string> unlessDepthwise(Operation *conv);
std::optional<std::string> unlessCodesAreConstant(Operation *blockMatMul);

} // namespace onnxc
