// What the lowering of one ONNX op is written with.
//
// A lowering knows only the newest form of its op, and can rely on the schema:
// the number and the element types of the inputs, and the kinds of the
// attributes. It throws for anything else that is wrong or not implemented.
// It is the op's shape inference too, since the graph ops carry their types.

#pragma once

#include "dialects/Graph/Builder.h"
#include "dialects/Onnx/Schema.h"
#include "lib/Support/Error.h"

namespace onnxc::lower {

using graph::Combiner;
using graph::Expr;
using graph::Relation;

class Node {
public:
  Node(onnx::NodeOp op, onnx::Schema schema, graph::Builder &b,
       ArrayRef<Expr> inputs)
      : b(b), inputs(inputs), op(op), schema(schema) {}

  /// An input; null if it is optional and not given.
  Expr operator[](size_t position) const {
    return position < inputs.size() ? inputs[position] : Expr();
  }

  /// The elements of an integer input that decides a shape.
  Shape sizes(size_t position) const;
  SmallVector<int64_t> integers(size_t position) const;
  /// The element of an input that must have just one, as a tensor of rank zero.
  Expr scalar(size_t position) const;

  /// An attribute, or its default, or null.
  Attribute attribute(StringRef name) const;
  int64_t integer(StringRef name) const;
  double real(StringRef name) const;
  StringRef string(StringRef name) const;
  /// A list that has `count` entries, or else `count` times `otherwise`.
  SmallVector<int64_t> list(StringRef name, size_t count,
                            int64_t otherwise) const;

  StringRef name() const;
  size_t numOutputs() const { return op->getNumResults(); }

  graph::Builder &b;
  const ArrayRef<Expr> inputs;

private:
  onnx::NodeOp op;
  onnx::Schema schema;
};

/// These resolve negative axes, and refuse ones that are out of range or
/// repeat.
int64_t resolveAxis(int64_t axis, int64_t rank);
Axes resolveAxes(ArrayRef<int64_t> axes, int64_t rank);

void expectRankAtLeast(Expr x, int64_t rank);

/// A tensor that is stored in the file.
Expr storedTensor(graph::Builder &b, Attribute value);

/// `[C, ...]` reshaped to line up with the channels of a tensor of this rank.
Expr alongChannels(Expr values, int64_t rank);

/// The outputs of a node, from the first on. Most lowerings return one Expr.
struct Results : std::vector<Expr> {
  using vector::vector;
  Results(Expr only) : vector{only} {}
};

struct Rule {
  StringLiteral op;
  /// The attributes that the lowering implements, as in `axis mode=edge|wrap`.
  /// A node is refused if it gives any other a value but its default.
  StringLiteral attributes;
  Results (*lower)(Node &node);
};

const Rule *findRule(StringRef op);

// The families of ops, a file each.
ArrayRef<Rule> constantRules();
ArrayRef<Rule> indexingRules();
ArrayRef<Rule> matMulRules();
ArrayRef<Rule> normalizationRules();
ArrayRef<Rule> pointwiseRules();
ArrayRef<Rule> reductionRules();
ArrayRef<Rule> resizeRules();
ArrayRef<Rule> viewRules();
ArrayRef<Rule> windowRules();

} // namespace onnxc::lower
