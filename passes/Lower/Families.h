// The families of ops, a file each, and what one offers to the others.

#pragma once

#include "dialects/Onnx/Ops.h"
#include "passes/Decompose.h"
#include "passes/Lower/Node.h"

namespace onnxc::lower {

extern const Family castOps, constantOps, containerOps, einsumOps, imageOps,
    indexingOps, matMulOps, normalizationOps, pointwiseOps, quantizationOps,
    randomOps, recurrentOps, reductionOps, resizeOps, scatterOps, selectionOps,
    signalOps, stringOps, viewOps, windowOps;
extern const Family encoderOps, linearModelOps, treeOps;
extern const Family blockQuantizedOps, decoderOps, expertOps, fusedOps, gateOps,
    linearAttentionOps, numericalOps, quantizedOps, rotaryOps, tokenOps,
    transformerOps, variantOps;

//===--- RunTimeAxes.cpp --------------------------------------------------===//

/// The value that goes with `axis` in a list of axes, or else `otherwise`.
Size valueForAxis(graph::Builder &b, ArrayRef<Size> axes, ArrayRef<Size> values,
                  int64_t axis, const Size &otherwise);
/// One if the list has this axis, and else zero.
Size hasAxis(graph::Builder &b, ArrayRef<Size> axes, int64_t axis);
Shape withoutAxes(graph::Builder &b, ArrayRef<Size> shape, ArrayRef<Size> axes);
/// With a one at each of these axes of the result.
Shape withUnitAxes(graph::Builder &b, ArrayRef<Size> shape,
                   ArrayRef<Size> axes);
/// The product of the sizes before an axis, its own, and that of those after.
Shape aroundAxis(graph::Builder &b, ArrayRef<Size> shape, const Size &axis);

//===--- Casts.cpp --------------------------------------------------------===//

/// To any number type; with `saturates`, an 8-bit float does not overflow.
Expr castNumbers(Expr x, Type to, bool saturates);
/// Signed integers of 32 or 64 bits in the same order as `x`, with NaN last.
Expr orderedKeys(graph::Builder &b, Expr x);

//===--- Containers.cpp ---------------------------------------------------===//

/// The handle of a copy of an item, as a tensor of rank zero.
Expr box(graph::Builder &b, const Item &x);
/// The item that has this handle, and this type: see ContainerType.
Item unbox(graph::Builder &b, Expr handle, Type type);
Type itemTypeOf(const Item &x);
/// What holds for the items of both types. Throws if they are of different
/// kinds.
Type commonItemType(Type a, Type b);
/// False for null, which stands for a tensor.
bool isOptional(ContainerType type);
/// An optional that holds `x`.
Item makeOptional(graph::Builder &b, const Item &x);

//===--- Custom.cpp -------------------------------------------------------===//

Results lowerCustomOp(onnx::NodeOp node, graph::Builder &b, Strings &strings,
                      ArrayRef<Item> inputs);

//===--- Fourier.cpp ------------------------------------------------------===//

/// The first bins of the transform of `[1 or 2, length, batch]`, which has real
/// parts and perhaps imaginary ones. The result is `[bins, 2, batch]`.
Expr fourier(graph::Builder &b, Expr x, const Size &bins, bool isInverse);

//===--- Lookup.cpp -------------------------------------------------------===//

/// A list of integers, floats or strings, as the keys of a table.
SmallVector<int64_t> keysOf(const Node &n, Attribute list);
/// Where each element of `x` is in the list, or -1. Of equal keys the last
/// counts.
Expr lookUp(const Node &n, Expr x, Attribute list);
Expr lookUpKeys(const Node &n, Expr x, ArrayRef<int64_t> keys);
/// `table[positions]`, or `otherwise` for a position of -1.
Expr readTable(const Node &n, Expr table, Expr positions, Expr otherwise);

//===--- MatMul.cpp -------------------------------------------------------===//

/// The first input as a batch of square matrices of f64, `[count, n, n]`.
Expr squareMatrices(const Node &n);

//===--- Model.cpp --------------------------------------------------------===//

/// Whether `--state` pairs any input of the model that `op` is or lies in.
/// False for null.
bool hasState(Operation *op);

//===--- ML/LinearModels.cpp ----------------------------------------------===//

/// Features as `[samples, features]`.
Expr asSamples(Expr x);
/// The `post_transform` of a model's scores.
Expr transformScores(const Node &n, Expr scores, StringRef transform);
/// The labels of a classifier, and that of each sample's highest score.
Expr classLabels(const Node &n);
Expr bestLabel(const Node &n, Expr scores);

//===--- Quantization.cpp -------------------------------------------------===//

/// `x - zero` in i32, or in f32 for floats. The zero point may be null; a list
/// of them goes along `axis`.
Expr centered(Expr x, Expr zero, int64_t axis);
/// A scale or a zero point, ready to broadcast to a tensor of this rank.
Expr alongAxis(Expr parameter, int64_t rank, int64_t axis);
/// Rounds, adds the zero point, and saturates.
Expr quantize(Expr scaled, Expr zero, Type to, bool saturates = true);
/// The exact product of two matrices with their zero points, as i32.
Expr multiplyQuantized(const Node &n, Expr a, Expr aZero, Expr b, Expr bZero);

//===--- Recurrent.cpp ----------------------------------------------------===//

/// Multiplies by the weights of one direction: those for the input or the
/// state.
using RecurrentProduct =
    function_ref<Expr(Expr x, bool ofState, int64_t direction)>;
Results lowerLstm(Node &n, const Size &hidden, RecurrentProduct product);

//===--- Reshape.cpp ------------------------------------------------------===//

Results lowerReshape(Node &n);

//===--- Resize.cpp -------------------------------------------------------===//

/// Keys' cubic, with the parameter `a`, at a distance that is not negative.
Expr cubicWeight(Expr d, double a);

//===--- Selection.cpp ----------------------------------------------------===//

/// Where in a vector of bools the set ones are.
Expr positionsOfSet(graph::Builder &b, Expr mask);

//===--- Windows.cpp ------------------------------------------------------===//

/// Where the windows lie, from the attributes that convolution and pooling
/// share.
struct Windows {
  /// `sizes` are those of the spatial axes.
  Windows(const Node &n, ArrayRef<Size> sizes, ArrayRef<Size> window,
          bool roundsUp = false);

  /// The type of a result with this many channels.
  TensorType resultType(Expr x, const Size &channels) const {
    return TensorType::get(joined<Size>({x.dim(0), channels}, counts),
                           x.elementType());
  }

  Shape window, before, after, counts;
  SmallVector<int64_t> strides, dilations;
};

/// A list of `count` entries that are at least `least`, which is the default.
SmallVector<int64_t> boundedList(const Node &n, StringRef name, size_t count,
                                 int64_t least);
/// Checks what all convolutions ask of their filter.
int64_t checkedGroups(Node &n);
/// Adds a convolution's third input, if it has one.
Expr withBias(Node &n, Expr y);

//===--- ConvTranspose.cpp ------------------------------------------------===//

Results lowerConvTranspose(Node &n);

/// Lowers a subgraph of the node where its builder is, and gives its outputs.
using SubgraphCaller =
    function_ref<SmallVector<Expr>(StringRef name, ArrayRef<Expr> arguments)>;

/// BeamSearch, GreedySearch or WhisperBeamSearch, as a loop around its decoder.
Results lowerSearch(onnx::NodeOp node, Node &n, SubgraphCaller call);

} // namespace onnxc::lower
