#include "lib/Artifact/Header.h"

#include "lib/Artifact/Embedded.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"
#include "onnxc/runtime.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc {

std::string identifierPart(StringRef text) {
  std::string part;
  for (char c : text)
    if (llvm::isAlnum(c))
      part += c;
    else if (!part.ends_with('_'))
      part += '_';
  return part;
}

/// Text from a model, made unable to end the comment that it stands in.
static std::string commented(StringRef text) {
  std::string safe;
  for (char c : text) {
    if (safe.ends_with(c == '/' ? '*' : '/') && (c == '/' || c == '*'))
      safe += ' ';
    safe += llvm::isPrint(c) ? c : '?';
  }
  return safe;
}

namespace {

class HeaderWriter {
public:
  HeaderWriter(StringRef name, const Summary &summary);
  std::string write();

private:
  /// The prefix keeps it from being a keyword, and a number from being
  /// another's.
  std::string identifier(StringRef prefix, StringRef modelName);
  void writeConstants();
  void writeRun();

  struct Port {
    const plan::Port &port;
    const ElementType &type;
    std::string id;

    /// Whether the caller can know how large a buffer it needs.
    bool isSized() const {
      return !port.container && !port.unranked &&
             !dependsOnData(port.type.getShape());
    }
    /// As the comment above its constants has it.
    Type shownType() const {
      if (port.container || port.unranked)
        return port.container ? Type(port.container) : Type(port.unranked);
      Shape shape =
          llvm::map_to_vector(port.type.getShape(), withDeclaredNames);
      return TensorType::get(shape, port.type.getElementType());
    }
  };

  StringRef name;
  const Summary &summary;
  llvm::StringSet<> taken;
  std::vector<Port> inputs, outputs;
  std::vector<std::string> dims;
  std::string text;
  llvm::raw_string_ostream os{text};
};

} // namespace

HeaderWriter::HeaderWriter(StringRef name, const Summary &summary)
    : name(name), summary(summary) {
  auto describe = [&](const plan::Port &port, StringRef prefix) {
    return Port{port, *ElementType::find(port.type.getElementType()),
                identifier(prefix, port.name)};
  };
  for (const Size &dim : summary.signature.dims)
    dims.push_back(identifier("dim_", dim.asSymbol()->name));
  for (const plan::Port &port : summary.signature.inputs)
    inputs.push_back(describe(port, "in_"));
  for (const plan::Port &port : summary.signature.outputs)
    outputs.push_back(describe(port, "out_"));
}

std::string HeaderWriter::identifier(StringRef prefix, StringRef modelName) {
  std::string base = identifierPart((prefix + modelName).str()), id = base;
  for (int copy = 2; !taken.insert(StringRef(id).upper()).second; ++copy)
    id = identifierPart(base + "_" + std::to_string(copy));
  return id;
}

void HeaderWriter::writeConstants() {
  std::string prefix = name.upper();
  auto define = [&](const Twine &suffix, const Twine &value) {
    os << "#define " << prefix << '_' << StringRef(suffix.str()).upper() << ' '
       << value << '\n';
  };
  define("input_count", Twine(inputs.size()));
  define("output_count", Twine(outputs.size()));
  define("weights_bytes", Twine(summary.weightBytes));
  if (summary.memory.state > 0)
    define("state_bytes", Twine(summary.memory.state));
  if (summary.memory.budget)
    define("memory_budget", Twine(*summary.memory.budget));
  define("arena_alignment", Twine(plan::bufferAlignment));
  if (std::max(summary.activationBytes, summary.workspaceBytes) !=
      ONNXC_UNBOUNDED)
    os << formatv(
        "#define {0}_ARENA_BYTES(threads) ({1} + (size_t)(threads) * {2})\n",
        prefix, summary.activationBytes, summary.workspaceBytes);

  for (auto [id, dim] : llvm::zip(dims, summary.signature.dims)) {
    os << "\n/* " << commented(dim.asSymbol()->name) << " */\n";
    define(id + "_min", Twine(static_cast<int64_t>(dim.bounds().lo)));
    define(id + "_max", Twine(static_cast<int64_t>(dim.bounds().hi)));
  }
  for (const Port &port : llvm::concat<const Port>(inputs, outputs)) {
    ArrayRef<Size> shape = port.port.type.getShape();
    os << formatv("\n/* {0}: {1} */\n", commented(port.port.name),
                  commented(describeType(port.shownType())));
    if (port.port.container || port.port.unranked)
      continue;
    for (auto [axis, size] : llvm::enumerate(shape))
      if (size.isStatic())
        define(port.id + "_dim" + Twine(axis), Twine(size.constantTerm()));
    if (std::optional<int64_t> count = product(shape).asStatic())
      define(port.id + "_elements", Twine(*count));
  }
}

void HeaderWriter::writeRun() {
  os << "/* Runs the model. Each output must have room for its shape above, "
        "which\n"
        " * onnxc_measure also gives. One that is an onnxc_value starts as "
        "onnxc_output. */\n"
     << "static inline onnxc_status " << name
     << "_run(\n    onnxc_context *context";
  for (const std::string &dim :
       ArrayRef(dims).take_front(summary.signature.inputDimCount))
    os << ",\n    int64_t " << dim;
  for (const Port &input : inputs)
    os << ",\n    const "
       << (input.port.container || input.port.unranked ? "onnxc_value"
                                                       : input.type.cName)
       << " *" << input.id;
  for (const Port &output : outputs)
    os << ",\n    " << (output.isSized() ? output.type.cName : "onnxc_value")
       << " *" << output.id;
  os << ") {\n";

  llvm::StringMap<std::string> identifiers;
  for (auto [dim, identifier] : llvm::zip(summary.signature.dims, dims))
    identifiers[dim.asSymbol()->name] = identifier;
  auto spell = [&](const Size &size) {
    return size.isStatic()
               ? std::to_string(size.constantTerm())
               : identifiers.at(firstOccurrence(size.asSymbol()->name));
  };
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input.port.type.getRank() > 0 && !input.port.container)
      os << formatv(
          "  const int64_t shape{0}[] = {{{1}};\n", index,
          llvm::join(llvm::map_to_vector(input.port.type.getShape(), spell),
                     ", "));
  if (!inputs.empty()) {
    os << "  const onnxc_value inputs[] = {\n";
    for (auto [index, input] : llvm::enumerate(inputs)) {
      int64_t rank = input.port.type.getRank();
      if (input.port.unranked) {
        os << formatv("      *{0},\n", input.id);
        continue;
      }
      if (graph::ContainerType container = input.port.container) {
        os << formatv("      onnxc_container(ONNXC_{0}, (size_t){1}, {2}),\n",
                      stringifyContainerKind(container.getKind()).upper(),
                      spell(input.port.type.getShape()[0]), input.id);
        continue;
      }
      os << formatv("      onnxc_input(ONNXC_{0}, {1}, {2}, {3}),\n",
                    input.type.name.upper(), rank,
                    rank > 0 ? "shape" + std::to_string(index) : "NULL",
                    input.id);
    }
    os << "  };\n";
  }
  os << "  onnxc_value outputs[] = {\n";
  for (const Port &output : outputs)
    os << formatv(output.isSized() ? "      onnxc_output({0}, SIZE_MAX),\n"
                                   : "      *{0},\n",
                  output.id);
  os << "  };\n  onnxc_status status = onnxc_run(context, "
     << (inputs.empty() ? "NULL" : "inputs") << ", outputs);\n";
  for (auto [index, output] : llvm::enumerate(outputs))
    if (!output.isSized())
      os << formatv("  *{0} = outputs[{1}];\n", output.id, index);
  os << "  return status;\n}\n";
}

std::string HeaderWriter::write() {
  os << formatv("/* The model '{0}', compiled by onnxc {1}. Its own part is at "
                "the end. */\n\n"
                "#ifndef ONNXC_MODEL_{0}_H\n#define ONNXC_MODEL_{0}_H\n\n"
                "#include <stdbool.h>\n\n",
                name, ONNXC_VERSION)
     << runtimeHeader() << '\n';
  writeConstants();
  os << "\n#ifdef __cplusplus\nextern \"C\"\n#endif\nconst onnxc_model *"
     << name << "_model(void);\n\n";
  writeRun();
  os << "\n#endif\n";
  return text;
}

std::string generateHeader(StringRef name, const Summary &summary) {
  return HeaderWriter(name, summary).write();
}

} // namespace onnxc
