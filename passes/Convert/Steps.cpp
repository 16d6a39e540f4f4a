#include "passes/Convert/Steps.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::convert {

static int64_t integerOr(Attribute value, int64_t otherwise) {
  return value ? cast<IntegerAttr>(value).getInt() : otherwise;
}

/// Gives the second input as many trailing axes as line it up with `axis`.
static void alignSecondInput(Upgrade &u, int64_t axis) {
  int64_t first = std::ssize(u.inputShape(0)),
          second = std::ssize(u.inputShape(1));
  if (axis < -first || axis > first)
    invalid("axis {0} is out of range for rank {1}", axis, first);
  Axes trailing = axesBetween(second, first - (axis < 0 ? axis + first : axis));
  if (!trailing.empty())
    u.setInput(
        1, u.before("Unsqueeze", {u.node.getOperand(1), u.integers(trailing)}));
}

/// Before opset 7, `axis` said where the second operand's shape begins.
static void broadcastAsNumpy(Upgrade &u) {
  Attribute axis = u.take("axis");
  if (integerOr(u.take("broadcast"), 0) && axis)
    alignSecondInput(u, integerOr(axis, 0));
}

/// Before opset 7, a list of slopes went along the channels.
static void slopesAlongChannels(Upgrade &u) {
  if (u.inputShape(1).size() == 1 && u.inputShape(0).size() > 2)
    alignSecondInput(u, 1);
}

/// Before opset 13, these ops worked on all axes from `axis` on as one.
static void flattenFromAxis(Upgrade &u) {
  ArrayRef<Size> shape = u.inputShape(0);
  auto rank = static_cast<int64_t>(shape.size());
  int64_t axis = integerOr(u.take("axis"), 1);
  if (axis < -rank || axis >= rank)
    invalid("axis {0} is out of range for rank {1}", axis, rank);
  NamedAttribute sameAxis("axis", u.b.getI64IntegerAttr(axis));
  if (product(shape.drop_front((axis + rank) % rank + 1)) == 1)
    return u.set("axis", sameAxis.getValue());

  Value x = u.node.getOperand(0);
  u.setInput(0, u.before("Flatten", x, sameAxis));
  u.after(0, "Reshape", u.before("Shape", x),
          {{"allowzero", u.b.getI64IntegerAttr(1)}});
}

static void castToNumberedType(Upgrade &u) {
  StringRef name = cast<StringAttr>(u.take("to"));
  for (const ElementType &type : ElementType::all())
    if (name.equals_insensitive(type.name))
      return u.set("to", u.b.getI64IntegerAttr(type.code));
  invalid("it casts to the unknown type '{0}'", name);
}

/// For a float attribute that became an input of the data's type.
static void moveToInputLikeData(Upgrade &u, StringRef name, unsigned position) {
  if (Attribute value = u.take(name))
    u.setInput(position,
               u.before("CastLike", {u.constant(value), u.node.getOperand(0)}));
}

/// Files for inference often left `is_test` out, so only a zero that is written
/// down asks for training.
static void dropIsTest(Upgrade &u) {
  if (integerOr(u.node.getOptions().get("is_test"), 1) == 0 &&
      (u.node.getOpType() == "Dropout" || u.node.getNumResults() > 1))
    unsupported("training mode is not implemented");
  u.take("is_test");
}

static void refuseTrainingOutputs(Upgrade &u) {
  if (u.node.getNumResults() > 1)
    unsupported("training mode is not implemented");
}

static void renameMode(Upgrade &u,
                       ArrayRef<std::pair<StringRef, StringRef>> names) {
  StringRef mode = cast<StringAttr>(u.take("mode"));
  for (auto [old, current] : names)
    mode = mode == old ? current : mode;
  u.set("mode", u.b.getStringAttr(mode));
}

static void upsampleByList(Upgrade &u) {
  auto scale = [&](StringRef name) {
    return static_cast<float>(cast<FloatAttr>(u.take(name)).getValueAsDouble());
  };
  u.set("scales", u.b.getDenseF32ArrayAttr(
                      {1, 1, scale("height_scale"), scale("width_scale")}));
  renameMode(u, {{"bilinear", "linear"}});
}

/// Resize 10 had no half pixels. Its nearest neighbour was the one below where
/// it enlarged, and the one above where it shrank, so those become a node each.
static void resizeWithoutHalfPixels(Upgrade &u) {
  Value scales = u.node.getOperand(1);
  Value noRegion = u.constant(u.b.getDenseF32ArrayAttr({}));
  NamedAttribute asymmetric("coordinate_transformation_mode",
                            u.b.getStringAttr("asymmetric"));
  Attribute mode = u.take("mode");
  if (mode == u.b.getStringAttr("nearest")) {
    Value one = u.constant(u.b.getF32FloatAttr(1));
    u.setInput(
        0, u.before(
               "Resize",
               {u.node.getOperand(0), noRegion, u.before("Min", {scales, one})},
               {asymmetric, {"nearest_mode", u.b.getStringAttr("ceil")}}));
    scales = u.before("Max", {scales, one});
    u.set("nearest_mode", u.b.getStringAttr("floor"));
  }
  u.set("mode", mode);
  u.set(asymmetric.getName(), asymmetric.getValue());
  u.setInput(1, noRegion);
  u.setInput(2, scales);
}

/// Before opset 21, there was a scale and a bias for each group.
static void repeatForEachChannel(Upgrade &u) {
  int64_t groups = integerOr(u.node.getOptions().get("num_groups"), 0);
  if (groups < 1 || u.inputShape(0).size() < 2)
    invalid("it has {0} groups for the shape {1}", groups,
            toString(u.inputShape(0)));
  Value channels = u.before(
      "Shape", u.node.getOperand(0),
      {{"start", u.b.getI64IntegerAttr(1)}, {"end", u.b.getI64IntegerAttr(2)}});
  Value perGroup = u.before("Div", {channels, u.integers(groups)});
  for (unsigned position : {1, 2}) {
    Value column = u.before(
        "Reshape", {u.node.getOperand(position), u.integers({groups, 1})});
    u.setInput(position,
               u.before("Reshape",
                        {u.before("Expand", {column, perGroup}), channels}));
  }
}

/// Tile 1 took a count and one axis.
static void repeatsForEachAxis(Upgrade &u) {
  SmallVector<int64_t> count = u.knownIntegers(1), axis = u.knownIntegers(2);
  SmallVector<int64_t> repeats(u.inputShape(0).size(), 1);
  if (count.size() != 1 || axis.size() != 1 || axis[0] < 0 ||
      axis[0] >= std::ssize(repeats))
    invalid("it needs one count, and one axis of its input");
  repeats[axis[0]] = count[0];
  u.node->setOperands({u.node.getOperand(0), u.integers(repeats)});
}

static void splitSizesToAttribute(Upgrade &u) {
  if (u.node.findInput(1))
    u.set("split", u.b.getDenseI64ArrayAttr(u.knownIntegers(1)));
  u.node->setOperands(u.node.getOperand(0));
}

static void wholeExponent(Upgrade &u) {
  double p = cast<FloatAttr>(u.take("p")).getValueAsDouble();
  if (p != std::floor(p) || std::abs(p) >= maxDimension)
    unsupported("later opsets have no p of {0}", p);
  u.set("p", u.b.getI64IntegerAttr(static_cast<int64_t>(p)));
}

/// Scan 8 had a batch axis on everything. It becomes a Scan over that axis,
/// with the old one inside.
static void scanOverBatch(Upgrade &u) {
  if (u.node.findInput(0))
    unsupported("converting its sequence_lens is not implemented");
  u.node.getInputsMutable().erase(0);
  if (Attribute directions = u.take("directions"))
    u.set("scan_input_directions", directions);

  Region body;
  body.takeBody(u.node.getSubgraphs().front());
  auto inner = cast<onnx::NodeOp>(u.node->cloneWithoutRegions());
  inner.getSubgraphs().front().takeBody(body);
  inner.setVersion(9);
  Block *block = u.b.createBlock(&u.node.getSubgraphs().front());
  for (OpOperand &input : inner->getOpOperands())
    input.set(
        block->addArgument(u.b.getType<onnx::UnknownType>(), u.node.getLoc()));
  for (Value output : inner.getOutputs())
    output.setType(u.b.getType<onnx::UnknownType>());
  onnx::YieldOp::create(u.b, u.b.insert(inner)->getResults());
  u.take("scan_input_directions");
  u.set("num_scan_inputs", u.b.getI64IntegerAttr(u.node.getNumOperands()));
}

static void castMaskToDataType(Upgrade &u) {
  if (u.node.getNumResults() > 1 && !u.node.getResult(1).use_empty())
    u.after(1, "CastLike", u.node.getOperand(0));
}

/// Before opset 11, a negative index did not count from the end, and so was out
/// of range like any that is too large.
static void negativeIndicesAreOff(Upgrade &u) {
  Value zero = u.constant(u.b.getI64IntegerAttr(0)),
        far = u.constant(u.b.getI64IntegerAttr(maxDimension)),
        indices = u.before("CastLike", {u.node.getOperand(0), zero});
  u.setInput(
      0, u.before("Where", {u.before("Less", {indices, zero}), far, indices}));
}

/// In ONNX Runtime's op, the statistics span the batch and at most an image.
static void meanVarianceOverAxes(Upgrade &u) {
  Axes axes = axesBetween(0, std::min<int64_t>(std::ssize(u.inputShape(0)), 4));
  if (!integerOr(u.take("across_channels"), 0))
    llvm::erase(axes, 1);
  if (integerOr(u.take("normalize_variance"), 1))
    return u.set("axes", u.b.getDenseI64ArrayAttr(axes));
  u.setInput(1,
             u.before("ReduceMean", {u.node.getOperand(0), u.integers(axes)}));
  u.node.setOpType("Sub");
}

/// In ONNX Runtime's op, the result has the type of the scale, not of the data.
static void normalizeInOneType(Upgrade &u) {
  Type data = u.inputType(0), scale = u.inputType(1);
  if (data == scale)
    return;
  Value widest =
      u.node.getOperand(data.isF64() || isNarrowFloat(scale) ? 0 : 1);
  u.after(0, "CastLike", u.node.getOperand(1));
  for (unsigned position : llvm::seq(u.node.getNumOperands()))
    if (Value input = u.node.findInput(position))
      u.setInput(position, u.before("CastLike", {input, widest}));
}

static void countSplitOutputs(Upgrade &u) {
  if (!u.node.findInput(1))
    u.set("num_outputs", u.b.getI64IntegerAttr(u.node.getNumResults()));
}

static void axesToInput(Upgrade &u) { u.moveToInput("axes", 1); }

Step findStep(StringRef opType, int64_t opset) {
  static constexpr struct {
    int64_t opset;
    StringLiteral ops;
    Step step;
  } steps[] = {
      {2, "Pad", [](Upgrade &u) { u.set("pads", u.take("paddings")); }},
      {2, "GlobalLpPool LpPool", wholeExponent},
      {2, "Split", splitSizesToAttribute},
      {4, "Concat",
       [](Upgrade &u) {
         u.set("axis", u.b.getI64IntegerAttr(integerOr(u.take("axis"), 1)));
       }},
      {5, "Reshape", [](Upgrade &u) { u.moveToInput("shape", 1); }},
      {6, "Cast", castToNumberedType},
      {6, "Tile", repeatsForEachAxis},
      {7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor",
       broadcastAsNumpy},
      {7, "BatchNormalization Dropout", dropIsTest},
      {7, "Gemm", [](Upgrade &u) { u.take("broadcast"); }},
      {7, "GRU LSTM RNN", [](Upgrade &u) { u.take("output_sequence"); }},
      {7, "PRelu", slopesAlongChannels},
      {7, "Upsample", upsampleByList},
      // The shapes of the statistics say as much.
      {9, "BatchNormalization", [](Upgrade &u) { u.take("spatial"); }},
      {9, "MeanVarianceNormalization", meanVarianceOverAxes},
      {9, "Scan", scanOverBatch},
      {9, "Upsample", [](Upgrade &u) { u.moveToInput("scales", 1); }},
      {10, "Dropout", castMaskToDataType},
      {10, "Slice",
       [](Upgrade &u) {
         u.moveToInput("starts", 1);
         u.moveToInput("ends", 2);
         u.moveToInput("axes", 3);
       }},
      {10, "TopK",
       [](Upgrade &u) {
         u.setInput(1, u.integers(integerOr(u.take("k"), 0)));
       }},
      {10, "Upsample", [](Upgrade &u) { u.node.setOpType("Resize"); }},
      {11, "Clip",
       [](Upgrade &u) {
         moveToInputLikeData(u, "min", 1);
         moveToInputLikeData(u, "max", 2);
       }},
      {11, "OneHot", negativeIndicesAreOff},
      {11, "Pad",
       [](Upgrade &u) {
         u.moveToInput("pads", 1);
         moveToInputLikeData(u, "value", 2);
       }},
      {11, "Resize", resizeWithoutHalfPixels},
      {11, "Scatter", [](Upgrade &u) { u.node.setOpType("ScatterElements"); }},
      {12, "Dropout", [](Upgrade &u) { u.moveToInput("ratio", 1); }},
      {13, "Hardmax LogSoftmax Softmax", flattenFromAxis},
      {13, "ReduceSum Squeeze Unsqueeze", axesToInput},
      {13, "Split", [](Upgrade &u) { u.moveToInput("split", 1); }},
      {14, "BatchNormalization", refuseTrainingOutputs},
      {16, "RoiAlign",
       [](Upgrade &u) {
         u.set("coordinate_transformation_mode",
               u.b.getStringAttr("output_half_pixel"));
       }},
      {17, "LayerNormalization", normalizeInOneType},
      {18,
       "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
       "ReduceMin ReduceProd ReduceSumSquare",
       axesToInput},
      {18, "Split", countSplitOutputs},
      {20, "DFT", [](Upgrade &u) { u.moveToInput("axis", 2); }},
      {20, "GridSample",
       [](Upgrade &u) {
         renameMode(u, {{"bilinear", "linear"}, {"bicubic", "cubic"}});
       }},
      {21, "GroupNormalization", repeatForEachChannel},
  };
  for (const auto &row : steps)
    if (row.opset == opset &&
        llvm::is_contained(llvm::split(row.ops, ' '), opType))
      return row.step;
  return nullptr;
}

} // namespace onnxc::convert
