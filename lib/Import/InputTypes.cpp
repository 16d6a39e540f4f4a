#include "lib/Import/InputTypes.h"

#include "dialects/Onnx/Ops.h"
#include "lib/Support/Error.h"
#include "lib/Support/Symbols.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc {

using ::onnx::ValueInfoProto;

static int32_t kindOf(const ::onnx::TypeProto &type) {
  return type.has_sequence_type()   ? ONNXC_SEQUENCE
         : type.has_optional_type() ? ONNXC_OPTIONAL
         : type.has_map_type()      ? ONNXC_MAP
                                    : ONNXC_TENSOR;
}

static Type importElementType(int32_t code, MLIRContext *context) {
  const ElementType *element = ElementType::find(code);
  if (!element)
    invalid("it has the unknown element type {0}", code);
  return element->get(context);
}

Type importItemType(const ::onnx::TypeProto &type, MLIRContext *context) {
  using graph::ContainerKind, graph::ContainerType;
  if (type.has_sequence_type())
    return ContainerType::get(
        ContainerKind::Sequence,
        importItemType(type.sequence_type().elem_type(), context));
  if (type.has_optional_type())
    return ContainerType::get(
        ContainerKind::Optional,
        importItemType(type.optional_type().elem_type(), context));
  if (type.has_map_type()) {
    auto list = [&](int32_t code) {
      return RankedTensorType::get(ShapedType::kDynamic,
                                   importElementType(code, context));
    };
    if (!type.map_type().value_type().has_tensor_type())
      unsupported(
          "a map of anything but numbers or strings is not implemented");
    return ContainerType::get(
        ContainerKind::Map,
        list(type.map_type().value_type().tensor_type().elem_type()),
        list(type.map_type().key_type()));
  }
  if (type.value_case() == ::onnx::TypeProto::VALUE_NOT_SET)
    invalid("it has no type");
  if (!type.has_tensor_type())
    unsupported("a sparse or an opaque value is not implemented");

  Type element = importElementType(type.tensor_type().elem_type(), context);
  if (!type.tensor_type().has_shape())
    return UnrankedTensorType::get(element);
  SmallVector<int64_t> shape;
  for (const auto &dim : type.tensor_type().shape().dim())
    shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                        ? dim.dim_value()
                        : ShapedType::kDynamic);
  checkRank(shape.size());
  return RankedTensorType::get(shape, element);
}

SmallVector<const ValueInfoProto *>
trueInputs(const ::onnx::GraphProto &graph) {
  llvm::StringSet<> initialized;
  for (const ::onnx::TensorProto &tensor : graph.initializer())
    initialized.insert(tensor.name());
  SmallVector<const ValueInfoProto *> inputs;
  for (const ValueInfoProto &input : graph.input())
    if (!initialized.contains(input.name()))
      inputs.push_back(&input);
  return inputs;
}

InputTypes::InputTypes(const ::onnx::GraphProto &graph, ImportOptions given)
    : options(std::move(given)) {
  std::set<std::string> names;
  for (const ValueInfoProto &input : graph.input()) {
    names.insert(input.name());
    for (const auto &dim : input.type().tensor_type().shape().dim())
      declaredNames.insert(dim.dim_param());
    if (auto file = options.bindings.find(input.name());
        file != options.bindings.end())
      bind(input, readValueFile(file->second, kindOf(input.type())));
  }
  for (const std::string &name : llvm::make_first_range(options.bindings))
    if (!names.contains(name))
      wrongUsage("--bind: the model has no input '{0}'; it has: {1}", name,
                 llvm::join(names, ", "));
}

void InputTypes::bind(const ValueInfoProto &input, HostValue value) {
  if (value.kind != ONNXC_TENSOR) {
    bound[input.name()] = std::move(value);
    return;
  }
  const auto &declared = input.type().tensor_type();
  const ElementType *type = ElementType::find(declared.elem_type());
  if (type != value.type)
    invalid("--bind: input '{0}' is {1}, and its file has {2}", input.name(),
            type ? type->name : "no tensor", value.type->name);
  bool fits = !declared.has_shape() ||
              declared.shape().dim_size() == std::ssize(value.shape);
  for (auto [dim, size] : llvm::zip(declared.shape().dim(), value.shape)) {
    fits &=
        !dim.has_dim_value() || dim.dim_value() < 0 || dim.dim_value() == size;
    if (isPlaceholder(dim.dim_param()))
      continue;
    auto &bounds =
        options.dims.try_emplace(dim.dim_param(), size, size).first->second;
    fits &= bounds.first <= size && size <= bounds.second;
    bounds = {size, size};
    dims.insert(dim.dim_param());
  }
  if (!fits)
    invalid("--bind: input '{0}' cannot have the shape {1} of its file",
            input.name(), toString(Shape(ArrayRef(value.shape))));
  bound[input.name()] = std::move(value);
}

/// The shape that --shape gives a container is that of its tensors.
static Type withItemShape(Type type, ArrayRef<Size> shape) {
  if (auto container = dyn_cast<graph::ContainerType>(type))
    return graph::ContainerType::get(container.getKind(),
                                     withItemShape(container.getItem(), shape),
                                     container.getKey());
  auto sizes = llvm::map_to_vector(shape, [](const Size &size) {
    return size.asStatic().value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(sizes, innermostElement(type));
}

std::pair<TensorType, Type> InputTypes::of(const ValueInfoProto &input,
                                           MLIRContext *context) {
  inputs.insert(input.name());
  Type type;
  try {
    type = importItemType(input.type(), context);
  } catch (const Error &error) {
    throw Error(error.status, formatv("input '{0}'{1}", input.name(),
                                      StringRef(error.what()).starts_with("it ")
                                          ? error.what() + 2
                                          : std::string(": ") + error.what()));
  }
  auto container = dyn_cast<graph::ContainerType>(type);
  Type handle = IntegerType::get(context, 64);
  if (isa<UnrankedTensorType>(type) && !options.shapes.contains(input.name()))
    return {TensorType::get({}, handle), type};
  if (!container)
    return {TensorType::get(shapeOf(input), innermostElement(type)), nullptr};

  if (options.shapes.contains(input.name()) && !container.getKey())
    container =
        cast<graph::ContainerType>(withItemShape(container, shapeOf(input)));
  Size count = container.getKey() ? 2 : unnamed(input.name(), 0);
  if (const Size::Atom *symbol = count.asSymbol();
      symbol && container.getKind() == graph::ContainerKind::Optional)
    count = Size::symbol(symbol->name, 0, 1);
  return {TensorType::get(count, handle), container};
}

Type InputTypes::declared(const ::onnx::TypeProto &type, MLIRContext *context) {
  const ElementType *element =
      ElementType::find(type.tensor_type().elem_type());
  if (!element || !type.tensor_type().has_shape())
    return element ? element->get(context) : NoneType::get(context);
  Shape shape;
  for (const auto &dim : type.tensor_type().shape().dim())
    shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                        ? Size(dim.dim_value())
                    : dims.contains(dim.dim_param())
                        ? named(dim.dim_param())
                        : Size::symbol(std::string(1, runTimeMark)));
  checkRank(shape.size());
  return TensorType::get(shape, element->get(context));
}

void InputTypes::checkOptionsWereUsed() const {
  for (const std::string &name : llvm::make_first_range(options.shapes))
    if (!inputs.contains(name))
      wrongUsage("--shape: the model has no input '{0}'; it has: {1}", name,
                 llvm::join(inputs, ", "));
  for (const std::string &name : options.keptInputs)
    if (!inputs.contains(name))
      wrongUsage("--keep-input: the model has no input '{0}'", name);
  for (const std::string &name : llvm::make_first_range(options.dims))
    if (!dims.contains(name))
      wrongUsage("--dim: the model has no dimension '{0}'; it has: {1}", name,
                 dims.empty() ? "none" : llvm::join(dims, ", "));
}

bool InputTypes::isPlaceholder(const std::string &name) const {
  std::string word = StringRef(name).trim().lower();
  return llvm::is_contained(
             {"", "?", "*", "-1", "none", "null", "unk", "unknown", "dynamic"},
             word) &&
         !options.dims.contains(name);
}

Size InputTypes::named(const std::string &name, int64_t occurrence) {
  dims.insert(name);
  auto given = options.dims.find(name);
  auto [lo, hi] = given == options.dims.end()
                      ? std::pair(int64_t{0}, maxDimension)
                      : given->second;
  return Size::symbol(symbolName(name, occurrence), lo, hi);
}

/// Each use of a name in the file is a symbol of its own, until the model shows
/// that they are equal: see KnownDims. A state is laid out by the names, so it
/// takes them at their word.
Size InputTypes::declaredDim(const std::string &name) {
  return named(name, options.keepsState() ? 1 : ++occurrences[name]);
}

/// A dimension with no name or value is its own: `image_0`.
Size InputTypes::unnamed(StringRef input, size_t axis) {
  std::string name = formatv("{0}_{1}", input, axis);
  while (declaredNames.contains(name))
    name += '_';
  return named(name);
}

Shape InputTypes::shapeOf(const ValueInfoProto &input) {
  const auto &tensor = input.type().tensor_type();
  Shape shape;
  if (auto given = options.shapes.find(input.name());
      given != options.shapes.end()) {
    for (const std::string &dim : given->second) {
      int64_t value = 0;
      shape.push_back(llvm::to_integer(dim, value, 10) ? Size(value)
                                                       : named(dim));
    }
  } else {
    for (const auto &dim : tensor.shape().dim())
      shape.push_back(
          dim.has_dim_value() && dim.dim_value() >= 0 ? Size(dim.dim_value())
          : isPlaceholder(dim.dim_param()) ? unnamed(input.name(), shape.size())
                                           : declaredDim(dim.dim_param()));
  }
  checkRank(shape.size());
  if (isAbsurd(shape))
    invalid("input '{0}' has the shape {1}, which is too large", input.name(),
            toString(shape));
  return shape;
}

} // namespace onnxc
