#include "dialects/Onnx/Ops.h"
#include "lib/Compiler/Setup.h"
#include "lib/Import/Import.h"
#include "lib/Support/ByteSize.h"
#include "lib/Support/Symbols.h"
#include "passes/Passes.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

namespace onnxc::cli {

static void printRow(StringRef label, const Twine &value) {
  llvm::outs() << formatv("{0,-12} {1}\n", label, value.str());
}

std::string escaped(StringRef text) {
  std::string shown;
  llvm::raw_string_ostream os(shown);
  while (!text.empty()) {
    StringRef letter = text.take_front(llvm::getNumBytesForUTF8(text.front()));
    bool isReadable =
        letter.size() > 1 && llvm::sys::unicode::columnWidthUTF8(letter) >= 0;
    letter = letter.take_front(isReadable ? letter.size() : 1);
    if (isReadable || letter == "\"")
      os << letter;
    else
      os.write_escaped(letter, /*UseHexEscapes=*/true);
    text = text.drop_front(letter.size());
  }
  return shown;
}

static void printMetadata(const Metadata &metadata) {
  std::string producer = metadata.producerName + " " + metadata.producerVersion,
              version =
                  metadata.version ? std::to_string(*metadata.version) : "";
  const std::pair<StringRef, StringRef> rows[] = {
      {"producer", StringRef(producer).trim(' ')},
      {"domain", metadata.domain},
      {"version", version},
      {"description", metadata.description},
      {"graph", metadata.graphName},
      {"graph notes", metadata.graphDescription}};
  for (auto [label, text] : rows)
    if (!text.empty())
      printRow(label, escaped(text));
  for (const auto &[key, value] : metadata.properties)
    printRow("metadata", escaped(key) + ": " + escaped(value));
}

static Metadata copyOf(const onnxc_metadata &stored) {
  auto copy = [](onnxc_string text) {
    return std::string(text.data, text.length);
  };
  Metadata metadata{.producerName = copy(stored.producer_name),
                    .producerVersion = copy(stored.producer_version),
                    .domain = copy(stored.domain),
                    .description = copy(stored.description),
                    .graphName = copy(stored.graph_name),
                    .graphDescription = copy(stored.graph_description),
                    .version = stored.version == ONNXC_NO_VERSION
                                   ? std::nullopt
                                   : std::optional(stored.version),
                    .properties = {}};
  for (auto [key, value] : ArrayRef(stored.properties, stored.property_count))
    metadata.properties[copy(key)] = copy(value);
  return metadata;
}

static std::string describePort(const onnxc_port &port) {
  if (port.kind != ONNXC_TENSOR) {
    constexpr const char *kinds[] = {"", "seq", "optional", "map"};
    return formatv("{0}({1}{2})", kinds[port.kind],
                   port.keys ? describePort(*port.keys) + ", " : "",
                   describePort(*port.item));
  }
  std::string element = ElementType::find(port.type)->name.str();
  if (port.rank < 0)
    return element;
  auto dims = llvm::map_to_vector(
      ArrayRef(port.shape, port.rank), [](const onnxc_dim &dim) {
        return dim.name ? std::string(dim.name) : std::to_string(dim.min);
      });
  return element + "[" + llvm::join(dims, ", ") + "]";
}

static void printPort(StringRef label, const onnxc_port &port) {
  printRow(label, port.name + (": " + describePort(port)));
}

static void inspectArtifact(StringRef path) {
  Artifact artifact(path);
  const onnxc_model &model = artifact.model();
  auto bytes = formatByteSize;
  printRow("name", model.name);
  printRow("compiler", formatv("onnxc {0}, ABI version {1}",
                               model.compiler_version, model.abi_version));
  printRow("target", formatv("{0}, {1}", model.triple, model.cpu));
  printMetadata(copyOf(*onnxc_metadata_of(&model)));
  for (const onnxc_port *port : artifact.inputs())
    printPort("input", *port);
  for (const onnxc_port *port : artifact.outputs())
    printPort("output", *port);
  for (const onnxc_port *port : artifact.state())
    printPort("state", *port);
  for (const onnxc_dim &dim : ArrayRef(model.dims, model.dim_count))
    printRow("dimension", formatv("{0}: {1}..{2}", dim.name, dim.min, dim.max));
  printRow("launches", Twine(model.launch_count));
  printRow("weights",
           bytes(model.weights_bytes) +
               (model.weights_file ? std::string(", in ") + model.weights_file
                                   : ""));
  printRow("arena",
           model.activation_bytes == ONNXC_UNBOUNDED
               ? "follows the inputs"
               : formatv("{0}, and up to {1} for each further thread",
                         bytes(model.activation_bytes + model.workspace_bytes),
                         bytes(model.workspace_bytes))
                     .str());
  printRow("budget", model.memory_budget ? bytes(model.memory_budget) : "none");
  if (!model.gpu)
    return;
  bool isSpecific = StringRef(model.gpu).ends_with("a");
  printRow("gpu", model.gpu + std::string(isSpecific ? "" : " or later"));
  printRow("gpu memory", bytes(model.cuda_fixed_bytes) + " and an arena " +
                             (model.cuda_arena_bytes == ONNXC_UNBOUNDED
                                  ? "that follows the inputs"
                                  : "of " + bytes(model.cuda_arena_bytes)));
  printRow("gpu budget",
           model.cuda_memory_budget ? bytes(model.cuda_memory_budget) : "none");
}

static void printPort(StringRef label, DictionaryAttr attributes, Type type) {
  if (auto container = attributes.getAs<TypeAttr>(graph::containerAttr))
    type = container.getValue();
  if (auto tensor = dyn_cast<TensorType>(type)) {
    Shape shape = llvm::map_to_vector(tensor.getShape(), withDeclaredNames);
    type = TensorType::get(shape, tensor.getElementType());
  }
  printRow(
      label,
      attributes.getAs<StringAttr>(graph::nameAttr).getValue() + ": " +
          (isa<onnx::UnknownType>(type) ? "not inferred" : describeType(type)));
}

static void inspectModel(const InspectFlags &flags) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  ImportedModel model = importModel(context, flags.file, flags.import);
  std::map<std::string, int64_t> counts;
  model.module->walk(
      [&](onnx::NodeOp node) { ++counts[node.getQualifiedName()]; });

  // Conversion infers the outputs, and finds all that would stop a compile.
  std::optional<Error> problems;
  Environment environment = environmentFor({});
  try {
    Passes passes;
    passes.push_back(createInlineAndConvert(environment));
    runPasses(*model.module, std::move(passes), {});
  } catch (const Error &error) {
    problems = error;
  }

  for (const auto &[domain, version] : model.opsets)
    printRow("opset",
             formatv("{0} {1}", domain.empty() ? "ai.onnx" : domain, version));
  printMetadata(model.metadata);
  auto main = *model.module->getOps<func::FuncOp>().begin();
  for (auto [index, type] : llvm::enumerate(main.getArgumentTypes()))
    printPort("input", main.getArgAttrDict(index), type);
  for (auto [index, type] : llvm::enumerate(main.getResultTypes()))
    printPort("output", main.getResultAttrDict(index), type);
  for (const auto &[op, count] : counts)
    printRow("op", formatv("{0,-24} {1,5}", op, count));

  if (!problems)
    return printRow("unsupported", "nothing");
  if (problems->status != Status::Unsupported)
    throw Error(*problems);
  for (StringRef line : llvm::split(problems->what(), '\n'))
    printRow(line.starts_with(" ") ? "" : "unsupported", line.ltrim());
}

void inspectCommand(const InspectFlags &flags) {
  if (!Artifact::isAt(flags.file))
    return flags.json ? describeModel(flags) : inspectModel(flags);
  if (flags.json)
    wrongUsage("--json is for models; `compile --report` describes artifacts");
  if (!flags.import.dims.empty() || !flags.import.shapes.empty())
    wrongUsage(
        "--dim and --shape are for models; an artifact's shapes are settled");
  inspectArtifact(flags.file);
}

} // namespace onnxc::cli
