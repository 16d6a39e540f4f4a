#include "lib/Import/ModelFile.h"

#include "lib/Import/BinaryModel.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "lib/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/Path.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <onnx/defs/parser.h>

namespace onnxc {

namespace protobuf = google::protobuf;
using ::onnx::ModelProto;

[[noreturn]] static void refuseNesting(StringRef path) {
  unsupported("'{0}' nests too deeply; the limit is {1} subgraphs", path,
              maxNesting);
}

//===--- Why a binary file could not be parsed ----------------------------===//

/// Follows the fields of a file that starts as a model does. Says so if it ends
/// within one, and throws if its messages nest too deeply.
static std::optional<std::string> findBreak(StringRef path, StringRef file) {
  enum WireType : uint8_t { Varint = 0, Delimited = 2, Fixed32 = 5 };
  constexpr char irVersionTag = ModelProto::kIrVersionFieldNumber << 3;
  if (file.front() != irVersionTag)
    return std::nullopt;
  const uint8_t *at = file.bytes_begin();
  SmallVector<std::pair<const protobuf::Descriptor *, const uint8_t *>> open{
      {ModelProto::descriptor(), file.bytes_end()}};
  while (!open.empty()) {
    auto [message, end] = open.back();
    if (at >= end) {
      open.pop_back();
      continue;
    }
    const char *error = nullptr;
    auto varint = [&] { // It has at most ten bytes.
      return llvm::decodeULEB128AndInc(at, at + std::min<int64_t>(end - at, 10),
                                       &error);
    };
    uint64_t tag = varint(), type = tag & 7;
    uint64_t length = type == Fixed32 ? 4 : varint();
    if (error || !llvm::is_contained({Varint, Delimited, Fixed32}, type))
      return std::nullopt;
    if (type == Varint)
      continue;
    if (auto left = static_cast<uint64_t>(end - at); length > left) {
      if (open.size() > 1)
        return std::nullopt;
      return formatv("it is cut off after {0} bytes, with at least {1} missing",
                     file.size(), length - left);
    }
    const auto *field = message->FindFieldByNumber(static_cast<int>(tag >> 3));
    if (field && field->message_type())
      open.emplace_back(field->message_type(), at + length);
    else
      at += length;
    if (std::ssize(open) > maxSyntaxNesting)
      refuseNesting(path);
  }
  return std::nullopt;
}

static std::string whyNotBinary(StringRef path, StringRef file) {
  StringRef start = withoutByteOrderMark(file).ltrim().take_front(60);
  if (llvm::all_of(start,
                   [](char c) { return llvm::isPrint(c) || llvm::isSpace(c); }))
    return formatv("it is text that starts with '{0}'; a model in text ends in "
                   ".onnxtxt, .txtpb or .json",
                   start.split('\n').first.rtrim());
  if (std::optional<std::string> problem = findBreak(path, file))
    return *problem;
  if (file.size() > INT32_MAX)
    return "it is over protobuf's limit of 2 GiB; its weights must be external";
  return "it is not in ONNX's binary format, or it is damaged";
}

//===--- The formats: each returns what is wrong, or nothing --------------===//

static std::string parseBinary(StringRef path, StringRef file,
                               ModelProto &model) {
  // A pipe cannot be read again, so its tensors are copied.
  bool isParsed =
      parseBinaryModel(file,
                       llvm::sys::fs::is_regular_file(path)
                           ? std::optional(llvm::sys::path::filename(path))
                           : std::nullopt,
                       model);
  return isParsed ? "" : whyNotBinary(path, file);
}

static std::string parseOnnxText(StringRef text, ModelProto &model) {
  try {
    return ::onnx::OnnxParser::Parse(model, text.str().c_str()).ErrorMessage();
  } catch (const std::exception &error) { // As for a number out of range.
    return formatv("its text cannot be parsed ({0})", error.what());
  }
}

static std::string parseProtobufText(StringRef text, ModelProto &model) {
  struct FirstError : protobuf::io::ErrorCollector {
    void RecordError(int line, int, absl::string_view text) override {
      if (message.empty())
        message = formatv("line {0}: {1}", line + 1, std::string(text));
    }
    std::string message;
  } error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(maxSyntaxNesting);
  return parser.ParseFromString(text, &model) ? "" : error.message;
}

static std::string parseProtobufJson(StringRef text, ModelProto &model) {
  std::string problem(
      protobuf::util::JsonStringToMessage(text, &model).message());
  // Its reader has a limit of its own, and varies the spaces in its messages.
  if (StringRef(problem).rtrim().ends_with(" nested"))
    unsupported("protobuf reads JSON only 100 brackets deep; save the model as "
                ".onnx");
  return problem;
}

/// Null for a binary file.
static decltype(&parseOnnxText) textParserFor(StringRef path) {
  static constexpr std::pair<StringLiteral, decltype(&parseOnnxText)> texts[] =
      {{".onnxtxt", parseOnnxText},   {".onnxtext", parseOnnxText},
       {".txtpb", parseProtobufText}, {".textproto", parseProtobufText},
       {".pbtxt", parseProtobufText}, {".prototxt", parseProtobufText},
       {".json", parseProtobufJson},  {".onnxjson", parseProtobufJson}};
  for (auto [extension, parse] : texts)
    if (path.ends_with_insensitive(extension))
      return parse;
  return nullptr;
}

static std::string parseModel(StringRef path, StringRef file,
                              ModelProto &model) {
  auto parseText = textParserFor(path);
  if (!parseText)
    return parseBinary(path, file, model);
  if (nestsTooDeeply(file))
    refuseNesting(path);
  return parseText(withoutByteOrderMark(file), model);
}

ModelProto readModelFile(StringRef path) {
  OwnedBytes file = readFile(path);
  ModelProto model;
  std::string problem = file.data.empty()
                            ? "the file is empty"
                            : parseModel(path, asText(file), model);
  if (problem.empty() && !model.has_graph())
    problem = "it has no graph; it may be cut off, or another kind of file";
  if (problem.empty() && model.opset_import().empty() &&
      model.ir_version() >= 3)
    problem = "it imports no opset; it may be cut off";
  if (problem.empty())
    return model;
  std::optional<StringRef> kind = recognize(asText(file));
  invalid("'{0}' is not a valid model: {1}", path,
          kind ? "it is " + kind->str() : problem);
}

std::optional<std::string> textModelAsBinary(StringRef path) {
  if (!textParserFor(path))
    return std::nullopt;
  return readModelFile(path).SerializeAsString();
}

Metadata metadataOf(const ModelProto &model) {
  Metadata metadata{.producerName = model.producer_name(),
                    .producerVersion = model.producer_version(),
                    .domain = model.domain(),
                    .description = model.doc_string(),
                    .graphName = model.graph().name(),
                    .graphDescription = model.graph().doc_string(),
                    .version = model.has_model_version()
                                   ? std::optional(model.model_version())
                                   : std::nullopt,
                    .properties = {}};
  // Of two entries with one key the last counts, as in ONNX Runtime.
  for (const auto &entry : model.metadata_props())
    metadata.properties[entry.key()] = entry.value();
  return metadata;
}

} // namespace onnxc
