// Ops that make a tensor from attributes or from a shape.

#include "passes/Lower/Node.h"

namespace onnxc::lower {

template <typename T>
static Expr denseConstant(graph::Builder &b, ArrayRef<int64_t> shape, Type type,
                          ArrayRef<T> values) {
  return b.constant(
      DenseElementsAttr::get(RankedTensorType::get(shape, type), values));
}

static Results lowerConstant(Node &n) {
  graph::Builder &b = n.b;
  Results given;
  if (Attribute value = n.attribute("value"))
    given.push_back(storedTensor(b, value));
  if (n.attribute("value_float"))
    given.push_back(
        b.filled(TensorType::get({}, b.getF32Type()), n.real("value_float")));
  if (n.attribute("value_int"))
    given.push_back(b.filled(TensorType::get({}, b.getI64Type()),
                             Size(n.integer("value_int"))));
  if (auto list = cast_or_null<DenseF32ArrayAttr>(n.attribute("value_floats")))
    given.push_back(
        denseConstant(b, list.size(), b.getF32Type(), list.asArrayRef()));
  if (auto list = cast_or_null<DenseI64ArrayAttr>(n.attribute("value_ints")))
    given.push_back(
        denseConstant(b, list.size(), b.getI64Type(), list.asArrayRef()));
  if (given.size() != 1)
    invalid("it has {0} values, and needs exactly one", given.size());
  return given;
}

static Results lowerConstantOfShape(Node &n) {
  Shape shape = n.sizes(0);
  for (const Size &size : shape)
    n.b.require(0, Relation::AtMost, size, "a dimension cannot be {1}");
  Attribute value = n.attribute("value");
  if (!value)
    return n.b.filled(TensorType::get({}, n.b.getF32Type()), 0.0)
        .broadcastTo(shape);
  return storedTensor(n.b, value).reshape({}).broadcastTo(shape);
}

static Expr sizesTensor(Node &n, ArrayRef<Size> shape, ArrayRef<Size> sizes) {
  return n.b.tensorOf(TensorType::get(shape, n.b.getI64Type()),
                      llvm::to_vector_of<graph::Number>(sizes));
}

static Results lowerShape(Node &n) {
  int64_t rank = n[0].rank();
  auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t end = n.attribute("end") ? position(n.integer("end")) : rank;
  Shape sizes =
      pick(n[0].shape(), axesBetween(position(n.integer("start")), end));
  return sizesTensor(n, Size(std::ssize(sizes)), sizes);
}

static Results lowerSize(Node &n) {
  return sizesTensor(n, {}, product(n[0].shape()));
}

static Size rangeLength(Node &n) {
  if (!n[0].isFloat()) {
    Size span = n.sizes(1)[0] - n.sizes(0)[0];
    int64_t delta = n.integers(2)[0];
    if (delta == 0)
      invalid("its delta is zero");
    return max(0,
               delta > 0 ? ceilDiv(span, delta) : ceilDiv(-span, -Size(delta)));
  }
  auto steps = graph::evaluate((n[1] - n[0]) / n[2]);
  if (!steps)
    unsupported("its length is known only at run time");
  double length = std::ceil(std::get<double>(steps->front()));
  if (!(length < maxElements))
    invalid("its length is {0}", length);
  return static_cast<int64_t>(std::max(length, 0.0));
}

static Results lowerRange(Node &n) {
  Expr start = n.scalar(0), delta = n.scalar(2);
  n.scalar(1);
  return n.b.map(rangeLength(n), [&](ArrayRef<Expr> i) {
    return start.read({}) + i[0].cast(start.elementType()) * delta.read({});
  });
}

ArrayRef<Rule> constantRules() {
  static constexpr Rule rules[] = {
      {"Constant", "value value_float value_floats value_int value_ints",
       lowerConstant},
      {"ConstantOfShape", "value", lowerConstantOfShape},
      {"Range", "", lowerRange},
      {"Shape", "start end", lowerShape},
      {"Size", "", lowerSize},
  };
  return rules;
}

} // namespace onnxc::lower
