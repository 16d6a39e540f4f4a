#include "lib/Import/ModelFile.h"

#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/Path.h"

#include <fstream>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <onnx/defs/parser.h>

namespace onnxc {

using ::onnx::ModelProto;

/// If the file starts as a model does and ends within a field: by how much.
static std::optional<uint64_t> missingBytes(StringRef file) {
  const uint8_t *at = file.bytes_begin(), *end = file.bytes_end();
  auto varint = [&] { return llvm::decodeULEB128AndInc(at, end); };
  constexpr char irVersionTag = ModelProto::kIrVersionFieldNumber << 3;
  if (file.front() != irVersionTag)
    return std::nullopt;
  while (at < end) {
    uint64_t wireType = varint() & 7, length = varint();
    if (wireType == 0)
      continue;
    if (wireType != 2)
      return std::nullopt;
    if (auto left = static_cast<uint64_t>(end - at); length > left)
      return length - left;
    at += length;
  }
  return std::nullopt;
}

static std::string whyNotBinary(StringRef file) {
  static constexpr std::pair<StringLiteral, StringLiteral> impostors[] = {
      {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"},
      {"<!doctype", "an HTML page"},
      {"<html", "an HTML page"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {"\177ELF", "compiled code"},
  };
  for (auto [start, what] : impostors)
    if (file.ltrim().starts_with_insensitive(start))
      return formatv("it is {0}", what);
  if (std::optional<uint64_t> missing = missingBytes(file))
    return formatv("it is cut off after {0} bytes, with at least {1} missing",
                   file.size(), *missing);
  if (file.size() > INT32_MAX)
    return "it is over protobuf's limit of 2 GiB; its weights must be external";
  return "it is not in ONNX's binary format, or it is damaged";
}

namespace {
struct FirstTextError : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int, absl::string_view text) override {
    if (message.empty())
      message = formatv("line {0}: {1}", line + 1, std::string(text));
  }
  std::string message;
};
} // namespace

/// Returns what is wrong with the file, or nothing.
static std::string parseModel(StringRef path, StringRef file,
                              ModelProto &model) {
  std::string extension = llvm::sys::path::extension(path).lower();
  auto isOneOf = [&](std::initializer_list<StringRef> extensions) {
    return llvm::is_contained(extensions, extension);
  };
  StringRef text = file;
  text.consume_front("\xEF\xBB\xBF");

  if (isOneOf({".onnxtxt", ".onnxtext"})) {
    try {
      return ::onnx::OnnxParser::Parse(model, text.str().c_str())
          .ErrorMessage();
    } catch (const std::exception &error) { // As for a number out of range.
      return formatv("its text cannot be parsed ({0})", error.what());
    }
  }
  if (isOneOf({".txtpb", ".textproto", ".pbtxt", ".prototxt"})) {
    FirstTextError error;
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.SetRecursionLimit(100);
    return parser.ParseFromString(text, &model) ? "" : error.message;
  }
  if (isOneOf({".json", ".onnxjson"}))
    return std::string(
        google::protobuf::util::JsonStringToMessage(text, &model).message());

  // A stream, because parsing the mapping would keep the weights resident
  // twice.
  std::ifstream stream(path.str(), std::ios::binary);
  return model.ParseFromIstream(&stream) ? "" : whyNotBinary(file);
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
  if (!problem.empty())
    invalid("'{0}' is not a valid model: {1}", path, problem);
  return model;
}

} // namespace onnxc
