// run_onnxruntime.py is the other half, and describes what the two exchange.

#include "tools/onnxc/OnnxRuntime.h"

#include "lib/Artifact/Output.h"
#include "lib/Config/JsonFile.h"
#include "lib/Import/File.h"
#include "lib/Import/ModelFile.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

namespace onnxc::cli {

namespace json = llvm::json;

/// Returns what the script has printed, or throws its last words.
static std::string runScript(StringRef python, const TemporaryFolder &folder,
                             ArrayRef<StringRef> arguments) {
  static constexpr char source[] = {
#embed "tools/onnxc/run_onnxruntime.py"
  };
  std::string script =
                  folder.write("run_onnxruntime.py", {source, sizeof source}),
              printed = folder.write("printed", ""),
              log = folder.write("log", ""), problem;
  SmallVector<StringRef> command{python, script};
  llvm::append_range(command, arguments);
  if (llvm::sys::ExecuteAndWait(python, command, std::nullopt,
                                {StringRef(), printed, log}, 0, 0,
                                &problem) != 0)
    throw Error(Status::Invalid,
                problem.empty() ? asText(readFile(log)).trim().str() : problem);
  return asText(readFile(printed)).trim().str();
}

OnnxRuntime::OnnxRuntime() {
  std::string wanted =
      llvm::sys::Process::GetEnv("ONNXC_PYTHON").value_or("python3");
  try {
    llvm::ErrorOr<std::string> found =
        llvm::sys::findProgramByName(wanted.empty() ? "python3" : wanted);
    if (!found)
      invalid("it is not on the PATH");
    python = *found;
    label = "ONNX Runtime " + runScript(python, TemporaryFolder(), {});
  } catch (const Error &error) {
    wrongUsage("--against onnxruntime found no ONNX Runtime in '{0}': {1}\n"
               "  note: `pip install onnxruntime`, or set ONNXC_PYTHON to a "
               "Python that has it",
               python.empty() ? wanted : python, error.what());
  }
}

static json::Value sendValue(const HostValue &value,
                             const TemporaryFolder &folder, int &fileCount) {
  json::Array items;
  if (value.kind != ONNXC_TENSOR) {
    for (const HostValue &item : value.items)
      items.push_back(sendValue(item, folder, fileCount));
    return json::Object{{"kind", value.kind}, {"items", std::move(items)}};
  }
  if (value.type->code == ONNXC_STRING)
    return json::Object{
        {"kind", value.kind},
        {"shape", json::Array(value.shape)},
        {"texts", json::Array(llvm::map_to_vector(value.texts, jsonText))}};
  if (value.type->numpy.empty())
    unsupported("ONNX Runtime's Python package takes no tensors of {0}",
                value.type->name);
  std::string file = formatv("input{0}.npy", fileCount++);
  folder.write(file, encodeNpy(value));
  return json::Object{{"kind", value.kind}, {"file", file}};
}

static HostValue receiveValue(const json::Value &sent, const onnxc_port &port,
                              const TemporaryFolder &folder) {
  HostValue value{.kind = port.kind};
  std::string file;
  json::Path::Root root;
  json::ObjectMapper fields(sent, root);
  const json::Array *items =
      fields ? sent.getAsObject()->getArray("items") : nullptr;
  if (port.kind != ONNXC_TENSOR && items) {
    for (auto [index, item] : llvm::enumerate(*items))
      value.items.push_back(receiveValue(
          item, port.keys && index == 0 ? *port.keys : *port.item, folder));
    return value;
  }
  if (fields && fields.map("file", file))
    return readValueFile(folder.path(file), ONNXC_TENSOR);
  std::vector<int64_t> shape;
  if (!fields || !fields.map("shape", shape) ||
      !fields.map("texts", value.texts))
    invalid("ONNX Runtime gives another kind of value for '{0}'", port.name);
  value.type = ElementType::find(ONNXC_STRING);
  value.shape.assign(shape.begin(), shape.end());
  return value;
}

std::vector<HostValue> OnnxRuntime::run(const CompileOptions &options,
                                        const Artifact &artifact,
                                        ArrayRef<HostValue> inputs) const {
  TemporaryFolder folder;
  int fileCount = 0;
  json::Object feeds;
  for (auto [port, input] : llvm::zip(artifact.inputs(), inputs))
    feeds[jsonText(port->name)] = sendValue(input, folder, fileCount);
  for (const auto &[name, file] : options.import.bindings)
    feeds[jsonText(name)] =
        sendValue(readValueFile(file, ONNXC_TENSOR), folder, fileCount);
  json::Array names;
  for (const onnxc_port *port : artifact.outputs())
    names.push_back(jsonText(port->name));
  std::optional<std::string> binary = textModelAsBinary(options.model);
  std::string model =
                  binary ? folder.write("model.onnx", *binary) : options.model,
              request = folder.write(
                  "request.json",
                  formatv("{0}", json::Value(json::Object{
                                     {"inputs", std::move(feeds)},
                                     {"outputs", std::move(names)}}))
                      .str());
  try {
    runScript(python, folder, {model, request});
  } catch (const Error &error) {
    invalid("{0} cannot run '{1}': {2}", label, options.model, error.what());
  }

  json::Value reply =
      parseJson(asText(readFile(folder.path("reply.json"))), "its reply");
  std::vector<HostValue> outputs;
  for (auto [port, output] : llvm::zip(artifact.outputs(), *reply.getAsArray()))
    outputs.push_back(receiveValue(output, *port, folder));
  return outputs;
}

} // namespace onnxc::cli
