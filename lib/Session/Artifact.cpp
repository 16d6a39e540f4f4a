#include "lib/Session/Artifact.h"

#include "lib/Artifact/Output.h"
#include "lib/Artifact/Platform.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"

#include <filesystem>

namespace onnxc {

using llvm::file_magic;

static bool isLibrary(file_magic magic) {
  return llvm::is_contained({file_magic::elf_shared_object,
                             file_magic::pecoff_executable,
                             file_magic::macho_dynamically_linked_shared_lib},
                            magic);
}

bool Artifact::isAt(StringRef path) {
  OwnedBytes file = readFile(path);
  file_magic magic = llvm::identify_magic(asText(file));
  // An object of COFF has no more than its machine's number to show for it.
  return isLibrary(magic) ||
         (magic == file_magic::coff_object && path.ends_with(".obj")) ||
         llvm::is_contained({file_magic::archive, file_magic::elf_relocatable,
                             file_magic::macho_object, file_magic::wasm_object},
                            magic);
}

std::string Artifact::libraryName(StringRef stem) {
  return (stem + Platform::create("")->usualEnding()).str();
}

template <typename T>
static T orDamaged(llvm::Expected<T> value, StringRef path) {
  if (!value)
    invalid("'{0}' is cut off or damaged: {1}", path,
            llvm::toString(value.takeError()));
  return std::move(*value);
}

/// The `NAME_model` of an object or an archive.
static std::string findEntry(StringRef file, StringRef path,
                             bool hasUnderscore) {
  SmallVector<StringRef> names;
  if (llvm::identify_magic(file) == file_magic::archive) {
    auto archive = orDamaged(llvm::object::Archive::create({file, path}), path);
    for (const auto &symbol : archive->symbols())
      names.push_back(symbol.getName());
  } else {
    auto object = orDamaged(
        llvm::object::ObjectFile::createObjectFile({file, path}), path);
    for (const auto &symbol : object->symbols())
      if (orDamaged(symbol.getFlags(), path) &
          llvm::object::SymbolRef::SF_Global)
        names.push_back(orDamaged(symbol.getName(), path));
  }
  for (StringRef name : names)
    if (name.ends_with("_model"))
      return name.drop_front(hasUnderscore).str();
  invalid("'{0}' was not made by onnxc", path);
}

static void checkForThisSystem(StringRef file, StringRef path,
                               const llvm::Triple &host) {
  using llvm::Triple;
  Triple::ObjectFormatType format =
      file.starts_with("\177ELF")         ? Triple::ELF
      : file.starts_with("\xcf\xfa")      ? Triple::MachO
      : file.substr(1).starts_with("asm") ? Triple::Wasm
                                          : Triple::COFF;
  if (llvm::identify_magic(file) != file_magic::archive &&
      format != host.getObjectFormat())
    unsupported("'{0}' is for another system: its format is {1}", path,
                Triple::getObjectFormatTypeName(format));
}

/// Linux's loader maps segments unseen, and a missing page would be a signal.
static void checkWhole(StringRef file, StringRef path) {
  auto elf = orDamaged(llvm::object::ELF64LEFile::create(file), path);
  for (const auto &segment : orDamaged(elf.program_headers(), path))
    if (uint64_t end = segment.p_offset + segment.p_filesz; end > file.size())
      invalid("'{0}' is cut off: it has {1} bytes, and needs {2}", path,
              file.size(), end);
}

/// The file `name` beside the artifact, or else beside what its links lead to.
static std::string findBeside(StringRef artifact, StringRef name) {
  namespace fs = std::filesystem;
  fs::path link = artifact.str(), found = link.parent_path() / name.str();
  for (std::error_code error;
       fs::is_symlink(link, error) && !fs::exists(found, error);) {
    link = link.parent_path() / fs::read_symlink(link);
    if (fs::exists(link.parent_path() / name.str(), error))
      found = link.parent_path() / name.str();
  }
  return found.string();
}

Artifact::Artifact(StringRef path) : ownPath(path) {
  if (!isAt(path))
    invalid("'{0}' is not an artifact; `onnxc compile` makes one from a model",
            path);
  OwnedBytes file = readFile(path);
  std::unique_ptr<const Platform> host = Platform::create("");
  checkForThisSystem(asText(file), path, host->triple);
  std::optional<TemporaryFolder> folder;
  SmallString<128> shared(path);
  if (isLibrary(llvm::identify_magic(asText(file)))) {
    if (host->triple.isOSBinFormatELF())
      checkWhole(asText(file), path);
    std::ignore = llvm::sys::fs::make_absolute(shared);
  } else {
    shared = folder.emplace().path(libraryName("model"));
    host->link(
        {.kind = OutputKind::SharedLibrary,
         .inputs = {path.str()},
         .entry = findEntry(asText(file), path, host->triple.isOSDarwin()),
         .output = std::string(shared)});
  }

  using llvm::sys::DynamicLibrary;
  std::string error;
  DynamicLibrary loaded = DynamicLibrary::getLibrary(shared.c_str(), &error);
  if (!loaded.isValid())
    invalid("cannot load '{0}': {1}", path, error);
  library.reset(loaded.getOSSpecificHandle(), [loaded](void *) mutable {
    DynamicLibrary::closeLibrary(loaded);
  });
  auto entry = reinterpret_cast<const onnxc_model *(*)()>(
      loaded.getAddressOfSymbol(ONNXC_ENTRY_SYMBOL));
  if (!entry)
    invalid("'{0}' was not made by onnxc", path);
  descriptor = entry();
  if (descriptor->abi_version > ONNXC_ABI_VERSION)
    unsupported("'{0}' has ABI version {1}, and this onnxc knows up to {2}",
                path, descriptor->abi_version, ONNXC_ABI_VERSION);
  if (descriptor->weights_file)
    weightsPath = findBeside(path, descriptor->weights_file);
}

onnxc_options Artifact::completed(onnxc_options options) const {
  if (!options.weights_path && !weightsPath.empty())
    options.weights_path = weightsPath.c_str();
  return options;
}

std::vector<std::string> Artifact::files(const onnxc_options &options) const {
  if (const char *weights = completed(options).weights_path)
    return {ownPath, weights};
  return {ownPath};
}

} // namespace onnxc
