#include "lib/Import/InputTypes.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

using ::onnx::ValueInfoProto;

InputTypes::InputTypes(const ::onnx::GraphProto &graph, ImportOptions given)
    : options(std::move(given)) {
  std::set<std::string> names;
  for (const ValueInfoProto &input : graph.input()) {
    names.insert(input.name());
    for (const auto &dim : input.type().tensor_type().shape().dim())
      declaredNames.insert(dim.dim_param());
    if (auto file = options.bindings.find(input.name());
        file != options.bindings.end())
      bind(input, readTensorFile(file->second));
  }
  for (const std::string &name : llvm::make_first_range(options.bindings))
    if (!names.contains(name))
      wrongUsage("--bind: the model has no input '{0}'; it has: {1}", name,
                 llvm::join(names, ", "));
}

void InputTypes::bind(const ValueInfoProto &input, HostTensor value) {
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
    if (dim.dim_param().empty() || dim.dim_param() == "?")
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

Type InputTypes::of(const ValueInfoProto &input, MLIRContext *context) {
  inputs.insert(input.name());
  if (input.type().value_case() == ::onnx::TypeProto::VALUE_NOT_SET)
    invalid("input '{0}' has no type", input.name());
  const auto &tensor = input.type().tensor_type();
  const ElementType *element = ElementType::find(tensor.elem_type());
  if (input.type().has_tensor_type() && !element)
    invalid("input '{0}' has the unknown element type {1}", input.name(),
            tensor.elem_type());
  if (!element || !element->get)
    return onnx::UnknownType::get(context);
  return TensorType::get(shapeOf(input), element->get(context));
}

void InputTypes::checkOptionsWereUsed() const {
  for (const std::string &name : llvm::make_first_range(options.shapes))
    if (!inputs.contains(name))
      wrongUsage("--shape: the model has no input '{0}'; it has: {1}", name,
                 llvm::join(inputs, ", "));
  for (const std::string &name : llvm::make_first_range(options.dims))
    if (!dims.contains(name))
      wrongUsage("--dim: the model has no dimension '{0}'; it has: {1}", name,
                 dims.empty() ? "none" : llvm::join(dims, ", "));
}

Size InputTypes::named(const std::string &name) {
  dims.insert(name);
  auto bounds = options.dims.find(name);
  if (bounds == options.dims.end())
    return Size::symbol(name);
  return Size::symbol(name, bounds->second.first, bounds->second.second);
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
  } else if (!tensor.has_shape()) {
    unsupported("input '{0}' has no rank; give it a shape with --shape",
                input.name());
  } else {
    for (const auto &dim : tensor.shape().dim())
      shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                          ? Size(dim.dim_value())
                      : dim.dim_param().empty() || dim.dim_param() == "?"
                          ? unnamed(input.name(), shape.size())
                          : named(dim.dim_param()));
  }
  if (isAbsurd(shape))
    invalid("input '{0}' has the shape {1}, which is too large", input.name(),
            toString(shape));
  return shape;
}

} // namespace onnxc
