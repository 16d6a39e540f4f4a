#include "lib/Artifact/JavaScript.h"

#include "lib/Artifact/Embedded.h"
#include "lib/Support/ElementType.h"
#include "onnxc/runtime.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

/// Each `{placeholder, text}` is in the file once, and in this order.
static std::string
fillIn(StringRef file,
       std::initializer_list<std::pair<StringRef, std::string>> parts) {
  std::string text = "// Written by onnxc " ONNXC_VERSION ".\n";
  for (const auto &[placeholder, own] : parts) {
    auto [before, after] = file.split(placeholder);
    text += before.str() + own;
    file = after;
  }
  return text + file.str();
}

static std::string asUrl(StringRef name) {
  std::string url = "./";
  for (char c : name)
    url += llvm::isAlnum(c) || StringRef("-._").contains(c)
               ? std::string(1, c)
               : "%" + llvm::toHex(StringRef(&c, 1));
  return url;
}

std::string generateLoader(StringRef stem, StringRef entry) {
  return fillIn(javaScriptLoader(), {{"./MODEL", asUrl(stem)},
                                     {"./MODEL", asUrl(stem)},
                                     {"MODEL_model", entry.str()}});
}

/// As onnxruntime-web calls it.
static StringRef javaScriptName(const ElementType &type) {
  return type.code == ONNXC_FLOAT    ? "float32"
         : type.code == ONNXC_DOUBLE ? "float64"
                                     : StringRef(type.name);
}

static std::string declarePorts(ArrayRef<plan::Port> ports, StringRef tensor) {
  std::string text;
  for (const plan::Port &port : ports) {
    Type element = port.unranked ? port.unranked.getElementType()
                                 : port.type.getElementType();
    std::string type =
        port.container ? "Container"
                       : formatv("{0}<\"{1}\">", tensor,
                                 javaScriptName(*ElementType::find(element)))
                             .str();
    std::string name = llvm::json::isUTF8(port.name)
                           ? port.name
                           : llvm::json::fixUTF8(port.name);
    text += formatv("  {0}{1}: {2};\n", llvm::json::Value(name),
                    port.mayBeLeftOut() ? "?" : "", type);
  }
  return text;
}

std::string generateDeclarations(const plan::Signature &signature) {
  return fillIn(javaScriptDeclarations(),
                {{"  [input: string]: Feed | Container;\n",
                  declarePorts(signature.inputs, "Feed")},
                 {"  [output: string]: Tensor | Container;\n",
                  declarePorts(signature.outputs, "Tensor")}});
}

llvm::json::Object describeInterface(const RuntimeLayouts &layouts) {
  llvm::json::Object structs, types;
  for (StringRef name : {"allocator", "functions", "metadata", "model",
                         "options", "port", "property", "string", "value"}) {
    const StructLayout &layout = layouts[("onnxc_" + name).str()];
    llvm::json::Object fields;
    for (const StructLayout::Field &field : layout.fields)
      fields[field.name] = llvm::json::Array{field.offset, field.bytes};
    structs[name] = llvm::json::Object{{"bytes", layout.bytes},
                                       {"fields", std::move(fields)}};
  }
  for (const ElementType &type : ElementType::all())
    types[std::to_string(type.code)] = javaScriptName(type);
  return llvm::json::Object{{"version", 1},
                            {"structs", std::move(structs)},
                            {"types", std::move(types)}};
}

} // namespace onnxc
