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
    u.setInput(1, u.before("Unsqueeze",
                           {u.node.getOperand(1),
                            u.constant(u.b.getDenseI64ArrayAttr(trailing))}));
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

static void castMaskToDataType(Upgrade &u) {
  if (u.node.getNumResults() > 1 && !u.node.getResult(1).use_empty())
    u.after(1, "CastLike", u.node.getOperand(0));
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
      {4, "Concat",
       [](Upgrade &u) {
         u.set("axis", u.b.getI64IntegerAttr(integerOr(u.take("axis"), 1)));
       }},
      {5, "Reshape", [](Upgrade &u) { u.moveToInput("shape", 1); }},
      {6, "Cast", castToNumberedType},
      {7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor",
       broadcastAsNumpy},
      {7, "BatchNormalization Dropout", dropIsTest},
      {7, "Gemm", [](Upgrade &u) { u.take("broadcast"); }},
      {7, "PRelu", slopesAlongChannels},
      // The shapes of the statistics say as much.
      {9, "BatchNormalization", [](Upgrade &u) { u.take("spatial"); }},
      {10, "Dropout", castMaskToDataType},
      {10, "Slice",
       [](Upgrade &u) {
         u.moveToInput("starts", 1);
         u.moveToInput("ends", 2);
         u.moveToInput("axes", 3);
       }},
      {11, "Clip",
       [](Upgrade &u) {
         moveToInputLikeData(u, "min", 1);
         moveToInputLikeData(u, "max", 2);
       }},
      {11, "Pad",
       [](Upgrade &u) {
         u.moveToInput("pads", 1);
         moveToInputLikeData(u, "value", 2);
       }},
      {12, "Dropout", [](Upgrade &u) { u.moveToInput("ratio", 1); }},
      {13, "LogSoftmax Softmax", flattenFromAxis},
      {13, "ReduceSum Squeeze Unsqueeze", axesToInput},
      {13, "Split", [](Upgrade &u) { u.moveToInput("split", 1); }},
      {14, "BatchNormalization", refuseTrainingOutputs},
      {18,
       "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
       "ReduceMin ReduceProd ReduceSumSquare",
       axesToInput},
      {18, "Split", countSplitOutputs},
  };
  for (const auto &row : steps)
    if (row.opset == opset &&
        llvm::is_contained(llvm::split(row.ops, ' '), opType))
      return row.step;
  return nullptr;
}

} // namespace onnxc::convert
