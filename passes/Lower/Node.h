// What the lowering of one ONNX op is written with.
//
// A lowering knows only the newest form of its op, and can rely on the schema:
// the number and the element types of the inputs, and the kinds of the
// attributes. It throws for anything else that is wrong or not implemented.
// It is the op's shape inference too, since the graph ops carry their types.

#pragma once

#include "dialects/Graph/Builder.h"
#include "dialects/Onnx/Schema.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "lib/Support/Weights.h"
#include "passes/Decompose.h"

#include <map>

namespace onnxc::lower {

using graph::Combiner;
using graph::ContainerKind;
using graph::ContainerType;
using graph::Expr;
using graph::Purity;
using graph::Relation;
/// The indices that the body of a map or a fold gets.
using Indices = ArrayRef<Expr>;

/// The constant strings of a model, by their numbers.
class Strings {
public:
  uint64_t number(StringAttr text);
  Expr constant(graph::Builder &b, ArrayRef<int64_t> shape,
                ArrayRef<StringRef> texts);
  SmallVector<Attribute> all() const {
    return llvm::to_vector_of<Attribute>(llvm::make_second_range(known));
  }

private:
  std::map<uint64_t, StringAttr> known;
};

struct OpenRank;

/// A value of the model: a tensor, or the handles of a container.
struct Item : Expr {
  Item(Expr value = {}, ContainerType container = {})
      : Expr(value), container(container) {}
  /// What a schema asks about: the container, or else the element type.
  Type kind() const { return container ? Type(container) : elementType(); }

  /// A value of the same kind and rank, held by another tensor.
  Item with(Expr tensor) const {
    Item other(tensor, container);
    other.open = open;
    return other;
  }
  /// The same value, for building with `b`.
  Item in(graph::Builder &b) const { return with(b(*this)); }

  ContainerType container;
  /// Null unless its rank differs between runs: see OpenRank.h.
  std::shared_ptr<const OpenRank> open;
};

/// Thrown for a list that decides a shape, when its length is not a constant.
struct OpenLength : Error {
  OpenLength(Value list, const std::string &message)
      : Error(Status::Unsupported, message), list(list) {}

  Value list;
};

/// The outputs of a node, from the first on. Most lowerings return one Expr.
struct Results : std::vector<Item> {
  using vector::vector;
  Results(Expr only) : vector{only} {}
  Results(const Item &only) : vector{only} {}
};

class Node {
public:
  Node(onnx::Schema schema, DictionaryAttr options, graph::Builder &b,
       Strings &strings, ArrayRef<Item> inputs, ArrayRef<bool> wanted)
      : b(b), strings(strings), inputs(inputs), options(options),
        schema(schema), wanted(wanted) {}

  /// Checks the types of the inputs, and applies the rule for the op.
  Results lower();
  /// Lowers another op of the default domain in this node's name.
  Results as(StringRef op, ArrayRef<Expr> operands,
             ArrayRef<NamedAttribute> attributes = {},
             size_t outputs = 1) const;
  NamedAttribute option(StringRef name, int64_t value) const {
    return {name, b.getI64IntegerAttr(value)};
  }

  /// An input; null if it is optional and not given.
  Expr operator[](size_t position) const {
    return position < inputs.size() ? Expr(inputs[position]) : Expr();
  }
  /// The element of an input that must have just one, as a tensor of rank zero.
  Expr scalar(size_t position) const;
  /// The elements of an input that decides a shape. They may depend on data.
  Shape sizes(size_t position) const;
  /// Likewise, for a list whose length follows from something else.
  Shape sizes(size_t position, int64_t length) const;
  Size size(size_t position) const {
    return b.sizesOf(scalar(position)).front();
  }
  /// Likewise, as distinct axes that are not negative.
  Shape axes(size_t position, int64_t rank,
             std::optional<int64_t> length = {}) const;

  /// An attribute, or its default, or null.
  Attribute attribute(StringRef name) const;
  int64_t integer(StringRef name) const;
  double real(StringRef name) const;
  StringRef string(StringRef name) const;
  /// An integer that must lie from `least` to maxDimension.
  int64_t count(StringRef name, int64_t least = 1) const;
  /// A list that has `count` entries, or else `count` times `otherwise`.
  SmallVector<int64_t> list(StringRef name, size_t count,
                            int64_t otherwise) const;
  /// These are empty for an attribute that is not given.
  ArrayRef<int64_t> integers(StringRef name) const;
  ArrayRef<float> reals(StringRef name) const;
  SmallVector<StringRef> texts(StringRef name) const;
  /// The first of these attributes that is given and not empty; null if none
  /// is.
  Attribute firstOf(ArrayRef<StringRef> names) const;
  /// The element type that an attribute names, or `otherwise` if it is zero or
  /// not given.
  Type type(StringRef name, Type otherwise = {}) const;
  /// Likewise, for a result that is computed, and so cannot be of strings.
  Type numberType(StringRef name, Type otherwise = {}) const;

  /// A constant: a stored tensor, or a number, a string or a list of them.
  Expr constant(Attribute value) const;
  /// The values may be structs of elements.
  template <typename T>
  Expr vectorOf(ArrayRef<T> values, Type element) const {
    std::string bytes(reinterpret_cast<const char *>(values.data()),
                      values.size() * sizeof(T));
    int64_t count = std::ssize(bytes) / byteWidth(element);
    return b.constant(
        storeConstant(count, element, OwnedBytes::adopt(std::move(bytes))));
  }
  /// A tensor of rank zero.
  Expr number(Type element, const graph::Number &value) const {
    return b.filled(TensorType::get({}, element), value);
  }

  /// An index that was read from a tensor, checked against its axis.
  Expr checked(Expr index, const Size &extent) const;
  /// Fails the run unless all of these hold; {0} is the number that do not.
  void requireAll(Expr conditions, StringRef message) const;

  StringRef name() const;
  size_t numOutputs() const { return wanted.size(); }
  bool wants(size_t output) const {
    return output < wanted.size() && wanted[output];
  }

  graph::Builder &b;
  Strings &strings;
  const ArrayRef<Item> inputs;
  /// The attributes that are given.
  const DictionaryAttr options;
  /// The node of the model that is being lowered, to ask what lies around it.
  Operation *origin = nullptr;

private:
  onnx::Schema schema;
  ArrayRef<bool> wanted;
};

/// These resolve negative axes, and refuse ones that are out of range or
/// repeat.
int64_t resolveAxis(int64_t axis, int64_t rank);
Axes resolveAxes(ArrayRef<int64_t> axes, int64_t rank);
void expectRank(Expr x, int64_t rank);
void expectRankAtLeast(Expr x, int64_t rank);

/// A constant: see Node::constant.
Expr storedTensor(graph::Builder &b, Strings &strings, Attribute value);
/// `[C, ...]` reshaped to line up with the channels of a tensor of this rank.
Expr alongChannels(Expr values, int64_t rank);
/// In the body of a map: the sum of `term(i)` for all `i` below `count`. A few
/// terms are written out, so that what they share with a row leaves its loop.
Expr sumOver(graph::Builder &b, const Size &count,
             function_ref<Expr(Expr)> term);
/// In f32, if it is a narrow float. It may be null.
Expr widened(Expr x);

//===--- Rules ------------------------------------------------------------===//

struct Rule {
  StringLiteral op;
  /// The attributes that the lowering implements, as in `axis mode=edge|wrap`.
  /// A last `*` stands for all others. A node is refused if it gives any other
  /// a value but its default.
  StringLiteral attributes;
  Results (*lower)(Node &node);
  /// What it cannot do, for the table of ops.
  StringLiteral limits = "";
};

/// A rule that is one expression in the first input `x` and the node `n`.
#define FORMULA(...)                                                           \
  [](Node &n) -> Results {                                                     \
    Expr x = n[0];                                                             \
    return (__VA_ARGS__);                                                      \
  }

struct Family {
  StringLiteral domain;
  /// What its rules get for an input that is a narrow float. With `Computes`
  /// that is f32, and the outputs of the same type are rounded afterwards.
  enum : uint8_t { Moves, Computes } work;
  ArrayRef<Rule> rules;
};

/// Null if there is none.
std::pair<const Rule *, const Family *> findRule(onnx::Schema schema);

} // namespace onnxc::lower
