// WebAssembly: a module with its loader, lib/JavaScript/loader.mjs, or else an
// object for a program's own module.
//
// An engine refuses a whole module for one instruction that it lacks. So that
// one file serves every engine, its last section is a manifest that tells the
// loader which bytes to change for a lesser one.

#include "targets/CPU/WebAssembly.h"
#include "lib/Artifact/JavaScript.h"
#include "lib/Artifact/Output.h"
#include "lib/Artifact/Platform.h"
#include "lib/Artifact/Platforms/Linking.h"
#include "lib/Import/File.h"
#include "llvm/Object/Wasm.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/Path.h"

namespace onnxc {

namespace {

class WebAssembly : public Platform {
public:
  explicit WebAssembly(PlatformTraits traits) : Platform(std::move(traits)) {}

  /// What the linker defines, and what lib/Runtime/Systems/Web.c imports or
  /// WasmObject.c declares.
  bool provides(StringRef symbol) const override {
    return llvm::is_contained({"__indirect_function_table", "__stack_pointer"},
                              symbol) ||
           (isForJavaScript
                ? symbol.starts_with("web_")
                : llvm::is_contained({"free", "getentropy", "posix_memalign"},
                                     symbol));
  }

  void link(const LinkJob &job) const override;
};

} // namespace

static size_t offsetIn(StringRef file, ArrayRef<uint8_t> part) {
  return part.data() - file.bytes_begin();
}

/// The instructions of each function that uses relaxed SIMD, but its last.
static llvm::json::Array
findRelaxedCode(const llvm::object::WasmObjectFile &wasm) {
  llvm::json::Array ranges;
  for (const llvm::wasm::WasmFunction &function : wasm.functions())
    if (function.DebugName.ends_with(cpu::relaxedSuffix)) {
      size_t start = offsetIn(wasm.getData(), function.Body);
      ranges.push_back(
          llvm::json::Array{start, start + function.Body.size() - 1});
    }
  return ranges;
}

/// The size of the imported memory, and the byte that says it is shared.
static llvm::json::Object
describeMemory(const llvm::object::WasmObjectFile &wasm) {
  constexpr StringLiteral import = "\3env\6memory\2";
  const auto *memory = llvm::find_if(wasm.imports(), [](const auto &candidate) {
    return candidate.Kind == llvm::wasm::WASM_EXTERNAL_MEMORY;
  });
  return llvm::json::Object{
      {"initial", memory->Memory.Minimum},
      {"maximum", memory->Memory.Maximum},
      {"flags", wasm.getData().find(import) + import.size()}};
}

/// Puts the manifest in place of the custom sections, which come last. Its
/// length follows it, so that the loader need not parse the module.
static std::string withManifest(StringRef file, const RuntimeLayouts &layouts) {
  auto wasm = llvm::cantFail(
      llvm::object::ObjectFile::createWasmObjectFile({file, "linked"}));
  size_t end = 0;
  for (llvm::object::SectionRef each : wasm->sections())
    if (const auto &section = wasm->getWasmSection(each);
        section.Type != llvm::wasm::WASM_SEC_CUSTOM)
      end = offsetIn(file, section.Content) + section.Content.size();

  llvm::json::Object fields = describeInterface(layouts);
  fields["memory"] = describeMemory(*wasm);
  fields["relaxed"] = findRelaxedCode(*wasm);
  std::string manifest = formatv("{0}", llvm::json::Value(std::move(fields)));

  constexpr StringLiteral name = "\5onnxc";
  std::string result = file.take_front(end).str();
  llvm::raw_string_ostream os(result);
  os << static_cast<char>(llvm::wasm::WASM_SEC_CUSTOM);
  llvm::encodeULEB128(name.size() + manifest.size() + sizeof(uint32_t), os);
  os << name << manifest;
  llvm::support::endian::write<uint32_t>(os, manifest.size(),
                                         llvm::endianness::little);
  return result;
}

/// With the stack first, its overflow is a trap.
void WebAssembly::link(const LinkJob &job) const {
  std::vector<std::string> arguments{"wasm-ld",
                                     "--no-entry",
                                     "--import-memory",
                                     "--shared-memory",
                                     "--max-memory=4294967296",
                                     "--no-check-features",
                                     "--stack-first",
                                     "-zstack-size=1048576",
                                     "--export-table",
                                     "--export=__stack_pointer",
                                     "--export=" + job.entry,
                                     "--compress-relocations",
                                     "--strip-debug",
                                     "--keep-section=name",
                                     "-o",
                                     job.output};
  llvm::append_range(arguments, job.inputs);
  runLinker(arguments);
  writeFile(job.output, withManifest(asText(readFile(job.output)), layouts));

  StringRef stem = llvm::sys::path::stem(job.output);
  writeFile(withExtension(job.output, ".mjs"), generateLoader(stem, job.entry));
  for (StringRef ending : {".d.ts", ".d.mts"})
    writeFile(withExtension(job.output, ending),
              generateDeclarations(*job.signature));
}

std::unique_ptr<Platform> createWebAssembly(const llvm::Triple &triple,
                                            StringRef output) {
  if (triple.getArch() != llvm::Triple::wasm32)
    return nullptr;
  PlatformTraits traits{.triple = llvm::Triple("wasm32-unknown-unknown"),
                        .runtimeName = "wasm32-wasip1",
                        .endings = {{".wasm", OutputKind::SharedLibrary},
                                    {".a", OutputKind::Archive},
                                    {".o", OutputKind::Object}},
                        .choosesAmongCpus = false};
  if (!output.ends_with(".a") && !output.ends_with(".o")) {
    traits.runtimeName = "wasm32";
    // TypeScript looks for the types of a .mjs under the last name.
    traits.companions = {{".mjs", "the loader", javaScriptMark},
                         {".d.ts", "the types", javaScriptMark},
                         {".d.mts", "the types", javaScriptMark}};
    traits.choosesAmongCpus = traits.isForJavaScript = true;
  }
  return std::make_unique<WebAssembly>(std::move(traits));
}

} // namespace onnxc
