#include "lib/Config/Providers.h"

#include "lib/Config/JsonFile.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

#include <variant>

namespace onnxc {

namespace json = llvm::json;

constexpr int64_t providerFileVersion = 1;

static std::vector<Provider> builtInProviders() {
  // A residual sum, a transpose and a scale already cost the back ends nothing,
  // as an epilogue or as strides, so they want no fused op for them.
  Provider cpu;
  cpu.name = cpu.backend = "cpu";
  cpu.attentionTypes = cpu.groupedQueryAttentionTypes =
      cpu.packedQkvTypes = {"float"};
  cpu.activations = cpu.normalization = cpu.rotaryEmbedding = true;
  cpu.packedQkvInAttention = true;
  cpu.integerProducts = cpu.blockQuantizedMatMul = true;

  Provider cuda = cpu;
  cuda.name = cuda.backend = "cuda";
  cuda.attentionTypes = cuda.groupedQueryAttentionTypes =
      cuda.packedQkvTypes = {"float", "float16", "bfloat16"};
  cuda.graphCapture = true;

  Provider portable;
  portable.name = "portable";
  portable.backend = "cpu";
  return {cpu, cuda, portable};
}

using Field = std::variant<std::string Provider::*, Provider::Types Provider::*,
                           bool Provider::*, int64_t Provider::*,
                           std::map<std::string, std::string> Provider::*>;

static constexpr std::pair<StringLiteral, Field> providerFields[] = {
    {"name", &Provider::name},
    {"backend", &Provider::backend},
    {"attention_types", &Provider::attentionTypes},
    {"grouped_query_attention_types", &Provider::groupedQueryAttentionTypes},
    {"packed_qkv_types", &Provider::packedQkvTypes},
    {"activations", &Provider::activations},
    {"normalization", &Provider::normalization},
    {"skip_normalization", &Provider::skipNormalization},
    {"rotary_embedding", &Provider::rotaryEmbedding},
    {"fused_matmul", &Provider::fusedMatMul},
    {"integer_products", &Provider::integerProducts},
    {"packed_qkv_in_attention", &Provider::packedQkvInAttention},
    {"block_quantized_matmul", &Provider::blockQuantizedMatMul},
    {"accuracy_level", &Provider::accuracyLevel},
    {"graph_capture", &Provider::graphCapture},
    {"options", &Provider::options},
};

/// Stored files have these too. They name fused forms that no back end has,
/// and such an op runs as its parts.
static constexpr StringLiteral ignoredKeys[] = {
    "rotary_in_attention", "cache_in_attention", "packed_multi_head_attention",
    "mixture_of_experts", "shared_kv_buffer"};

static json::Value toJson(const auto &value) { return value; }

static json::Value toJson(const std::map<std::string, std::string> &options) {
  json::Object object;
  for (const auto &[key, value] : options)
    object[key] = value;
  return object;
}

std::vector<std::pair<StringRef, json::Value>>
fieldsOf(const Provider &provider) {
  std::vector<std::pair<StringRef, json::Value>> fields;
  for (const auto &[key, field] : providerFields)
    std::visit(
        [&, key = key](auto member) {
          fields.emplace_back(key, toJson(provider.*member));
        },
        field);
  return fields;
}

static void setField(Provider &provider, StringRef key,
                     const json::Value &value) {
  const auto *field = llvm::find_if(
      providerFields, [&](const auto &entry) { return entry.first == key; });
  if (field == std::end(providerFields))
    invalid("there is no field '{0}'; there are: version, base, {1}", key,
            llvm::join(llvm::make_first_range(providerFields), ", "));
  constexpr StringLiteral kinds[] = {"a string", "a list of type names",
                                     "true or false", "an integer",
                                     "an object of strings"};
  json::Path::Root root;
  if (!std::visit(
          [&](auto member) {
            return json::fromJSON(value, provider.*member, root);
          },
          field->second))
    invalid("'{0}' must be {1}, not {2}", key, kinds[field->second.index()],
            value);
}

static void checkConsistent(const Provider &p) {
  if (p.backend != "cpu" && p.backend != "cuda")
    invalid("there is no back end '{0}'; there are: cpu, cuda", p.backend);
  constexpr StringLiteral floats[] = {"float", "double", "float16", "bfloat16"};
  for (const std::string &type : llvm::concat<const std::string>(
           p.attentionTypes, p.groupedQueryAttentionTypes, p.packedQkvTypes))
    if (!llvm::is_contained(floats, type))
      invalid("there is no float type '{0}'; there are: {1}", type,
              llvm::join(ArrayRef(floats), ", "));
  for (const std::string &type : p.groupedQueryAttentionTypes)
    if (!llvm::is_contained(p.attentionTypes, type))
      invalid("grouped_query_attention_types has {0}, which attention_types "
              "has not",
              type);
  if (p.accuracyLevel < 0 || p.accuracyLevel > 4)
    invalid("accuracy_level is {0}, and must be from 0 to 4", p.accuracyLevel);

  const struct {
    bool claims, has;
    StringLiteral what;
  } dependencies[] = {
      {p.skipNormalization, p.normalization,
       "skip_normalization needs normalization"},
      {p.graphCapture, p.backend == "cuda",
       "graph_capture needs the cuda back end"},
  };
  for (const auto &dependency : dependencies)
    if (dependency.claims && !dependency.has)
      invalid("it contradicts itself: {0}", dependency.what);
}

Provider ProviderRegistry::read(StringRef text) {
  json::Value parsed = parseJson(text, "it");
  const json::Object *object = parsed.getAsObject();
  if (!object || object->getString("name").value_or("").empty())
    invalid("it must be an object with a 'name'");
  if (const json::Value *version = object->get("version");
      version && versionNumber(*version, "it") > providerFileVersion)
    unsupported("its version is {0}, and this onnxc reads {1}", *version,
                providerFileVersion);
  const json::Value *base = object->get("base");
  if (base && base->getAsString().value_or("").empty())
    invalid("'base' must be the name of an EP, not {0}", *base);

  Provider provider =
      choose(base ? base->getAsString().value_or("") : "portable");
  auto keys = llvm::to_vector_of<StringRef>(llvm::make_first_range(*object));
  llvm::sort(keys);
  json::Object ignored;
  for (StringRef key : keys)
    if (llvm::is_contained(ignoredKeys, key))
      ignored[key.str()] = *object->get(key);
    else if (key != "version" && key != "base")
      setField(provider, key, *object->get(key));
  if (llvm::any_of(providers, [&](const Provider &other) {
        return other.name == provider.name;
      }))
    invalid("there is already an EP '{0}'", provider.name);
  checkConsistent(provider);
  ignoredFields[provider.name] = std::move(ignored);
  return provider;
}

ProviderRegistry::ProviderRegistry(StringRef file,
                                   ArrayRef<std::string> definitions)
    : providers(builtInProviders()) {
  std::string source = "an EP of a plug-in";
  try {
    for (StringRef text : definitions)
      providers.push_back(read(text));
    if (file.empty())
      return;
    source = formatv("the EP file '{0}'", file);
    preferred = providers.size();
    providers.push_back(read(asText(readFile(file))));
  } catch (const Error &error) {
    throw Error(error.status == Status::Usage ? Status::Invalid : error.status,
                source + ": " + error.what());
  }
}

const Provider &ProviderRegistry::choose(StringRef name) const {
  if (name.empty())
    return providers[preferred];
  for (const Provider &provider : providers)
    if (provider.name == name)
      return provider;
  wrongUsage(
      "there is no EP '{0}'; there are: {1}", name,
      llvm::join(llvm::map_to_vector(providers,
                                     [](const Provider &p) { return p.name; }),
                 ", "));
}

} // namespace onnxc
