#include "dialects/Onnx/Schema.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringMap.h"

#include <onnx/defs/schema.h>

namespace onnxc::onnx {

using ::onnx::AttributeProto;
using ::onnx::OpSchema;
using Registry = ::onnx::OpSchemaRegistry;

Attribute convertPlainAttribute(const AttributeProto &proto,
                                MLIRContext *context) {
  Builder b(context);
  switch (proto.type()) {
  case AttributeProto::FLOAT:
    return b.getF32FloatAttr(proto.f());
  case AttributeProto::INT:
    return b.getI64IntegerAttr(proto.i());
  case AttributeProto::STRING:
    return b.getStringAttr(proto.s());
  case AttributeProto::FLOATS:
    return b.getDenseF32ArrayAttr(llvm::to_vector(proto.floats()));
  case AttributeProto::INTS:
    return b.getDenseI64ArrayAttr(llvm::to_vector(proto.ints()));
  case AttributeProto::STRINGS:
    return b.getStrArrayAttr(llvm::to_vector_of<StringRef>(proto.strings()));
  default:
    return {};
  }
}

static bool hasKind(Attribute value, AttributeProto::AttributeType kind) {
  switch (kind) {
  case AttributeProto::FLOAT:
    return isa<FloatAttr>(value);
  case AttributeProto::INT:
    return isa<IntegerAttr>(value);
  case AttributeProto::STRING:
    return isa<StringAttr>(value);
  case AttributeProto::FLOATS:
    return isa<DenseF32ArrayAttr>(value);
  case AttributeProto::INTS:
    return isa<DenseI64ArrayAttr>(value);
  case AttributeProto::STRINGS:
    return isa<ArrayAttr>(value);
  case AttributeProto::TENSOR:
    return isa<DenseElementsAttr, DenseResourceElementsAttr, UnreadAttr>(value);
  case AttributeProto::SPARSE_TENSOR:
    return hasKind(value, AttributeProto::TENSOR);
  case AttributeProto::TYPE_PROTO:
    return isa<TypeAttr>(value);
  case AttributeProto::GRAPH:
    return value == UnreadAttr::get(value.getContext(), subgraphKind);
  default:
    return isa<UnreadAttr>(value);
  }
}

/// The standard's definitions of an op, the oldest first. Each node asks a
/// dozen times, and libonnx's registry is slow to search.
static ArrayRef<const OpSchema *> historyOf(StringRef domain,
                                            StringRef opType) {
  thread_local llvm::StringMap<llvm::StringMap<std::vector<const OpSchema *>>>
      byDomain;
  auto [entry, isNew] = byDomain[domain].try_emplace(opType);
  std::vector<const OpSchema *> &history = entry->second;
  if (!isNew)
    return history;
  for (int opset = INT_MAX; opset > 0;) {
    const OpSchema *schema =
        Registry::Schema(opType.str(), opset, domain.str());
    if (!schema)
      break;
    history.insert(history.begin(), schema);
    opset = schema->since_version() - 1;
  }
  return history;
}

std::optional<Schema> Schema::find(StringRef domain, StringRef opType,
                                   int64_t version) {
  for (const OpSchema *schema : llvm::reverse(historyOf(domain, opType)))
    if (schema->since_version() <= version)
      return Schema(schema);
  for (const OpSchema &extension : extensionSchemas())
    if (extension.Name() == opType && extension.domain() == domain)
      return Schema(&extension);
  return std::nullopt;
}

std::vector<Schema> Schema::all() {
  std::vector<Schema> schemas;
  auto add = [&](const OpSchema &schema) {
    if (std::optional<Schema> newest =
            find(schema.domain(), schema.Name(), INT_MAX))
      schemas.push_back(*newest);
  };
  llvm::for_each(Registry::get_all_schemas(), add);
  llvm::for_each(extensionSchemas(), add);
  std::ranges::sort(schemas, {}, [](Schema schema) {
    return std::pair(schema.domain(), schema.name());
  });
  // An extension may be the forerunner of a standard op.
  auto repeats = std::ranges::unique(schemas, {}, &Schema::schema);
  schemas.erase(repeats.begin(), repeats.end());
  return schemas;
}

StringRef Schema::domain() const { return schema->domain(); }
StringRef Schema::name() const { return schema->Name(); }

std::optional<Schema> Schema::of(NodeOp node) {
  return find(node.getDomain(), node.getOpType(),
              node.getVersionAttr().getInt());
}

std::optional<int64_t> Schema::newestOpset(StringRef domain) {
  const auto &ranges = Registry::DomainToVersionRange::Instance().Map();
  auto range = ranges.find(domain.str());
  if (range == ranges.end())
    return std::nullopt;
  return range->second.second;
}

int64_t Schema::since() const { return schema->since_version(); }

Attribute Schema::defaultOf(StringRef name, MLIRContext *context) const {
  auto found = schema->attributes().find(name.str());
  if (found == schema->attributes().end())
    return {};
  return convertPlainAttribute(found->second.default_value, context);
}

std::optional<Schema> Schema::next() const {
  for (const OpSchema *later : historyOf(domain(), name()))
    if (later->since_version() > since())
      return Schema(later);
  return std::nullopt;
}

SmallVector<NamedAttribute>
Schema::defaultsChangedIn(Schema later, MLIRContext *context) const {
  SmallVector<NamedAttribute> changed;
  for (const std::string &name : llvm::make_first_range(schema->attributes()))
    if (Attribute old = defaultOf(name, context);
        old && later.schema->attributes().contains(name) &&
        old != later.defaultOf(name, context))
      changed.emplace_back(name, old);
  return changed;
}

static void checkCount(StringRef what, int64_t count, int least, int most) {
  if (count < least)
    invalid("it has {0} {1}, and needs at least {2}", count, what, least);
  if (count > most)
    invalid("it has {0} {1}, and takes at most {2}", count, what, most);
}

/// The last parameter stands for all further ones.
static const OpSchema::FormalParameter &
parameterAt(const std::vector<OpSchema::FormalParameter> &all, size_t index) {
  return all[std::min(index, all.size() - 1)];
}

bool Schema::hasBody() const {
  return schema->HasFunction() || schema->HasContextDependentFunction();
}

bool Schema::isDeprecated() const { return schema->Deprecated(); }

StringRef Schema::inputName(size_t position) const {
  return parameterAt(schema->inputs(), position).GetName();
}

StringRef Schema::outputName(size_t position) const {
  return parameterAt(schema->outputs(), position).GetName();
}

bool Schema::shareType(size_t input, size_t output) const {
  return parameterAt(schema->inputs(), input).GetTypeStr() ==
         parameterAt(schema->outputs(), output).GetTypeStr();
}

void Schema::checkStructure(NodeOp node) const {
  checkCount("inputs", node.getNumOperands(), schema->min_input(),
             schema->max_input());
  checkCount("outputs", node.getNumResults(), schema->min_output(),
             schema->max_output());
  for (unsigned index : llvm::seq(node.getNumOperands())) {
    const auto &parameter = parameterAt(schema->inputs(), index);
    if (!node.findInput(index) && parameter.GetOption() != OpSchema::Optional)
      invalid("its input '{0}' is empty", parameter.GetName());
  }

  for (NamedAttribute given : node.getOptions()) {
    auto defined = schema->attributes().find(given.getName().str());
    if (defined == schema->attributes().end())
      invalid("the op has no attribute '{0}'", given.getName().getValue());
    if (!hasKind(given.getValue(), defined->second.type))
      invalid("its attribute '{0}' should be of type {1}", defined->first,
              AttributeProto::AttributeType_Name(defined->second.type));
  }
  for (const auto &[name, defined] : schema->attributes())
    if (defined.required && !node.getOptions().contains(name))
      invalid("it lacks the attribute '{0}'", name);
}

/// As schemas spell it: `seq(tensor(float))`.
static std::string spellType(Type type) {
  auto container = dyn_cast<graph::ContainerType>(type);
  auto element = [](Type of) {
    return ElementType::find(innermostElement(of))->name;
  };
  if (!container)
    return ("tensor(" + element(type) + ")").str();
  std::string item = spellType(container.getItem());
  if (container.getKey())
    return formatv("map({0},{1})", element(container.getKey()), item);
  return (container.getKind() == graph::ContainerKind::Sequence ? "seq("
                                                                : "optional(") +
         item + ")";
}

void Schema::checkTypes(ArrayRef<Type> types) const {
  auto nameOf = [](Type type) {
    return isa<graph::ContainerType>(type) ? spellType(type)
                                           : describeType(type);
  };
  llvm::SmallDenseMap<StringRef, Type> bound;
  for (auto [index, type] : llvm::enumerate(types)) {
    if (!type)
      continue;
    const auto &parameter = parameterAt(schema->inputs(), index);
    std::string spelled = spellType(type);
    if (llvm::none_of(parameter.GetTypes(),
                      [&](const std::string *t) { return *t == spelled; }))
      invalid("its input '{0}' cannot be of type {1}", parameter.GetName(),
              nameOf(type));
    Type other = bound.try_emplace(parameter.GetTypeStr(), type).first->second;
    if (other != type && nameOf(other) != nameOf(type) &&
        parameter.GetIsHomogeneous())
      invalid("its input '{0}' is {1}, and must be {2} like an earlier one",
              parameter.GetName(), nameOf(type), nameOf(other));
  }
}

} // namespace onnxc::onnx
