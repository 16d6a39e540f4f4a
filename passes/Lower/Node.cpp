#include "passes/Lower/Node.h"

namespace onnxc::lower {

/// Far more than any list of axes, pads or split sizes.
constexpr int64_t maxShapeOperand = 1 << 16;

Shape Node::sizes(size_t position) const {
  auto elements = graph::evaluate(inputs[position], maxShapeOperand);
  if (!elements || inputs[position].isFloat())
    unsupported(
        "its input '{0}' decides a shape, and is known only at run time",
        schema.inputName(position));
  return llvm::map_to_vector(*elements, [](const graph::Number &element) {
    return std::get<Size>(element);
  });
}

SmallVector<int64_t> Node::integers(size_t position) const {
  if (std::optional<SmallVector<int64_t>> values = asStatic(sizes(position)))
    return *values;
  unsupported("its input '{0}' depends on a free dimension",
              schema.inputName(position));
}

Expr Node::scalar(size_t position) const {
  Expr x = (*this)[position];
  if (x && provedDifferent(product(x.shape()), 1))
    invalid("its input '{0}' has shape {1}, and should be a scalar",
            schema.inputName(position), toString(x.shape()));
  return x ? x.reshape({}) : x;
}

Attribute Node::attribute(StringRef name) const {
  Attribute given = onnx::NodeOp(op).getOptions().get(name);
  return given ? given : schema.defaultOf(name, b.getContext());
}

int64_t Node::integer(StringRef name) const {
  return cast<IntegerAttr>(attribute(name)).getInt();
}

double Node::real(StringRef name) const {
  return cast<FloatAttr>(attribute(name)).getValueAsDouble();
}

StringRef Node::string(StringRef name) const {
  return cast<StringAttr>(attribute(name));
}

SmallVector<int64_t> Node::list(StringRef name, size_t count,
                                int64_t otherwise) const {
  auto given = cast_or_null<DenseI64ArrayAttr>(attribute(name));
  if (!given)
    return SmallVector<int64_t>(count, otherwise);
  if (given.asArrayRef().size() != count)
    invalid("its attribute '{0}' has {1} entries, and needs {2}", name,
            given.size(), count);
  return llvm::to_vector(given.asArrayRef());
}

StringRef Node::name() const {
  SmallVector<StringRef> names = nodeNames(op->getLoc());
  return names.empty() ? "" : names.front();
}

int64_t resolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    invalid("axis {0} is out of range for rank {1}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes resolveAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes resolved;
  for (int64_t axis : axes) {
    if (llvm::is_contained(resolved, resolveAxis(axis, rank)))
      invalid("axis {0} is given twice", axis);
    resolved.push_back(resolveAxis(axis, rank));
  }
  return resolved;
}

void expectRankAtLeast(Expr x, int64_t rank) {
  if (x.rank() < rank)
    invalid("an input has shape {0}, and needs a rank of at least {1}",
            toString(x.shape()), rank);
}

Expr storedTensor(graph::Builder &b, Attribute value) {
  if (auto unread = dyn_cast<onnx::UnreadAttr>(value))
    unsupported("it is {0}", unread.getKind());
  return b.constant(cast<ElementsAttr>(value));
}

Expr alongChannels(Expr values, int64_t rank) {
  if (values.rank() < 1 || values.rank() >= rank)
    invalid("values for each channel cannot have the shape {0}",
            toString(values.shape()));
  Shape shape(values.shape());
  shape.resize(rank - 1, 1);
  return values.reshape(shape);
}

const Rule *findRule(StringRef op) {
  static const llvm::StringMap<const Rule *> rules = [] {
    llvm::StringMap<const Rule *> all;
    for (ArrayRef<Rule> family :
         {constantRules(), indexingRules(), matMulRules(), normalizationRules(),
          pointwiseRules(), reductionRules(), resizeRules(), viewRules(),
          windowRules()})
      for (const Rule &rule : family)
        all[rule.op] = &rule;
    return all;
  }();
  return rules.lookup(op);
}

} // namespace onnxc::lower
