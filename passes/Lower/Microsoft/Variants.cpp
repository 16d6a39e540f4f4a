// Ops that move elements, most of which the standard later took up in another
// form.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

static Results lowerEarlyRange(Node &n) {
  return n.as("Range", {n[0], n[1],
                        n[2] ? n[2] : n.number(n[0].elementType(), Size(1))});
}

static Results lowerEarlyUnique(Node &n) {
  expectRank(n[0], 1);
  Results all = n.as("Unique", n[0], n.option("sorted", 0), 4);
  return {all[0], all[2], all[3]};
}

/// The windows along an axis, with their elements as a new last axis.
static Results lowerUnfoldTensor(Node &n) {
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("dim"), x.rank()),
          size = n.count("size"), step = n.count("step");
  n.b.require(size, Relation::AtMost, x.dim(axis),
              "its window of {0} is longer than its axis of {1}");
  Shape shape = joined<Size>(x.shape(), Size(size));
  shape[axis] = floorDiv(x.dim(axis) - size, step) + 1;
  return n.b.map(shape, [&](Indices i) {
    SmallVector<Expr> at(i.drop_back());
    at[axis] = at[axis] * step + i.back();
    return x.read(at);
  });
}

static constexpr Rule variantRules[] = {
    {"ExpandDims", "", FORMULA(n.as("Unsqueeze", {x, n[1].reshape(Size(1))}))},
    {"GatherND", "", FORMULA(n.as("GatherND", {x, n[1]})),
     "The last dimension of the indices must be known"},
    {"Pad", "mode=edge|reflect",
     FORMULA(n.as("Pad", {x, n[1].flatten(), n[2]}, n.options.getValue()))},
    {"Range", "", lowerEarlyRange},
    {"Trilu", "upper", FORMULA(n.as("Trilu", {x, n[1]}, n.options.getValue()))},
    {"UnfoldTensor", "size dim step", lowerUnfoldTensor},
    {"Unique", "", lowerEarlyUnique},
};
constexpr Family variantOps{onnx::microsoftDomain, Family::Moves, variantRules};

} // namespace onnxc::lower
