#include "lib/Driver/Artifact.h"

#include "lib/Driver/Link.h"
#include "lib/Driver/Output.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"

#include "llvm/Support/Path.h"
#include <dlfcn.h>

namespace onnxc {

using llvm::file_magic;

bool Artifact::isAt(StringRef path) {
  return llvm::is_contained({file_magic::elf_shared_object,
                             file_magic::elf_relocatable, file_magic::archive},
                            llvm::identify_magic(asText(readFile(path))));
}

template <typename T>
static T orDamaged(llvm::Expected<T> value, StringRef path) {
  if (!value)
    invalid("'{0}' is cut off or damaged: {1}", path,
            llvm::toString(value.takeError()));
  return std::move(*value);
}

/// The `NAME_model` of an object or an archive.
static std::string findEntry(StringRef file, StringRef path) {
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
      return name.str();
  invalid("'{0}' was not made by onnxc", path);
}

/// The loader maps segments unseen, and a missing page would be a signal.
static void checkWhole(StringRef file, StringRef path) {
  auto elf = orDamaged(llvm::object::ELF64LEFile::create(file), path);
  for (const auto &segment : orDamaged(elf.program_headers(), path))
    if (uint64_t end = segment.p_offset + segment.p_filesz; end > file.size())
      invalid("'{0}' is cut off: it has {1} bytes, and needs {2}", path,
              file.size(), end);
}

Artifact::Artifact(StringRef path) {
  if (!isAt(path))
    invalid("'{0}' is not an artifact; `onnxc compile` makes one from a model",
            path);
  OwnedBytes file = readFile(path);
  std::optional<TemporaryFolder> folder;
  SmallString<128> shared(path);
  if (llvm::identify_magic(asText(file)) == file_magic::elf_shared_object) {
    checkWhole(asText(file), path);
    std::ignore = llvm::sys::fs::make_absolute(shared);
  } else {
    shared = folder.emplace().path("model.so");
    linkShared(/*triple=*/"", path, findEntry(asText(file), path), shared,
               "model.so",
               /*hasCustomOps=*/false);
  }

  void *handle = dlopen(shared.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    invalid("cannot load '{0}': {1}", path, dlerror());
  library.reset(handle, dlclose);
  auto entry = reinterpret_cast<const onnxc_model *(*)()>(
      dlsym(handle, ONNXC_ENTRY_SYMBOL));
  if (!entry)
    invalid("'{0}' was not made by onnxc", path);
  descriptor = entry();
  if (descriptor->abi_version > ONNXC_ABI_VERSION)
    unsupported("'{0}' has ABI version {1}, and this onnxc knows up to {2}",
                path, descriptor->abi_version, ONNXC_ABI_VERSION);
  if (descriptor->weights_file) {
    SmallString<128> beside = llvm::sys::path::parent_path(path);
    llvm::sys::path::append(beside, descriptor->weights_file);
    weightsPath = beside.str();
  }
}

onnxc_options Artifact::completed(onnxc_options options) const {
  if (!options.weights_path && !weightsPath.empty())
    options.weights_path = weightsPath.c_str();
  return options;
}

static void throwUnlessOk(onnxc_status status, const char *message) {
  if (status != ONNXC_OK)
    throw Error(status == ONNXC_OVER_BUDGET   ? Status::OverBudget
                : status == ONNXC_UNSUPPORTED ? Status::Unsupported
                                              : Status::Invalid,
                message);
}

onnxc_value Session::refer(const HostValue &value) {
  if (value.kind != ONNXC_TENSOR) {
    std::vector<onnxc_value> &list = items.emplace_back();
    for (const HostValue &item : value.items)
      list.push_back(refer(item));
    return onnxc_container(static_cast<onnxc_kind>(value.kind), list.size(),
                           list.data());
  }
  const void *data = value.bytes.data.data();
  if (value.type->code == ONNXC_STRING) {
    std::vector<onnxc_string> &list = texts.emplace_back();
    for (const std::string &text : value.texts)
      list.push_back({text.data(), text.size()});
    data = list.data();
  }
  return onnxc_input(static_cast<onnxc_type>(value.type->code),
                     static_cast<int32_t>(value.shape.size()),
                     value.shape.data(), data);
}

Session::Session(const onnxc_model &model, const onnxc_options &options,
                 std::vector<HostValue> inputs)
    : tensors(std::move(inputs)),
      outputValues(model.output_count, onnxc_output(nullptr, 0)),
      handle(nullptr, onnxc_destroy) {
  for (const HostValue &tensor : tensors)
    inputValues.push_back(refer(tensor));
  char message[512] = "";
  onnxc_options told = options;
  told.message = message;
  told.message_capacity = sizeof message;
  onnxc_context *context = nullptr;
  throwUnlessOk(onnxc_create(&model, &told, &context), message);
  handle.reset(context);

  onnxc_status status =
      onnxc_measure(context, inputValues.data(), outputValues.data(), nullptr);
  throwUnlessOk(status, onnxc_message(context));
  for (onnxc_value &output : outputValues) {
    ArrayRef shape(output.shape, output.rank);
    std::shared_ptr<char[]> &buffer = buffers.emplace_back();
    if (output.kind != ONNXC_TENSOR || output.type == ONNXC_STRING ||
        llvm::is_contained(shape, -1))
      continue;
    output.capacity =
        countElements(shape) * ElementType::find(output.type)->bytes();
    buffer = allocateTensor(output.capacity);
    output.buffer = buffer.get();
  }
}

void Session::run() {
  if (!stateOf(*onnxc_model_of(context())).empty())
    onnxc_rewind(context(), 0);
  onnxc_status status =
      onnxc_run(context(), inputValues.data(), outputValues.data());
  throwUnlessOk(status, onnxc_message(context()));
}

static HostValue viewOf(const onnxc_value &value) {
  HostValue result{.kind = value.kind};
  if (value.kind != ONNXC_TENSOR) {
    for (const onnxc_value &item :
         ArrayRef(static_cast<const onnxc_value *>(value.data), value.count))
      result.items.push_back(viewOf(item));
    return result;
  }
  result.type = ElementType::find(value.type);
  result.shape.assign(value.shape, value.shape + value.rank);
  auto count = static_cast<size_t>(countElements(result.shape));
  if (value.type == ONNXC_STRING)
    for (onnxc_string text :
         ArrayRef(static_cast<const onnxc_string *>(value.data), count))
      result.texts.emplace_back(text.data, text.length);
  else
    result.bytes.data = {static_cast<const char *>(value.data),
                         count * result.type->bytes()};
  return result;
}

std::vector<HostValue> Session::outputs() const {
  std::vector<HostValue> results;
  for (auto [value, buffer] : llvm::zip(outputValues, buffers))
    results.emplace_back(viewOf(value)).bytes.owner = buffer;
  return results;
}

} // namespace onnxc
