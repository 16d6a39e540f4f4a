// Matrix products and convolutions, as the tiled kernels of every target see
// them.

#pragma once

#include "dialects/Graph/Ops.h"

namespace onnxc {

/// `batches` independent products of [rows, depth] by [depth, columns].
struct Product {
  Size batches, rows, columns, depth;
};

/// The part that each axis of a `graph.matmul`'s result plays. When the batch
/// shares one right-hand matrix, as it shares a layer's weights, its rows make
/// one tall product.
struct MatMulAxes {
  explicit MatMulAxes(Operation *op);

  int64_t column;
  int64_t depth; ///< In the right-hand operand, where the column follows it.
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

/// The arithmetic of an op's products, done directly; zero if it has none.
Size flopsOf(Operation *op);

//===--- Answers to `whyUnsupported` that the targets share ---------------===//

std::optional<std::string> unlessF32(Operation *op);
/// Each of these also asks for f32.
std::optional<std::string> unlessDepthwise(Operation *conv);
std::optional<std::string> unlessAlongLast(Operation *op, int64_t axis);
std::optional<std::string> unlessCodesAreConstant(Operation *blockMatMul);

} // namespace onnxc
