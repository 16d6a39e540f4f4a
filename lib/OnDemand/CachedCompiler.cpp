#include "lib/OnDemand/CachedCompiler.h"

#include "lib/Cache/Digest.h"
#include "lib/OnDemand/CompilerProcess.h"
#include "lib/Support/Throw.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"

#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <set>
#include <sys/statvfs.h>
#include <thread>
#include <unistd.h>

namespace onnxc::cache {

/// Packing can multiply the weights, and a library's data must stay under 2
/// GiB.
static constexpr uint64_t mostEmbeddedBytes = 440 << 20;

static std::string describeThisCpu() {
  std::set<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.getValue())
      features.insert(feature.getKey().str());
  return llvm::sys::getHostCPUName().str() + " " + llvm::join(features, ",");
}

/// For when the user's cache cannot be written. It keeps only what is in use.
static Store openTemporaryStore() {
  SmallString<128> temporary;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, temporary);
  for (StringRef parent : {StringRef(temporary), StringRef("/dev/shm")}) {
    std::optional<Store> store =
        Store::open(formatv("{0}/onnxc-{1}", parent, geteuid()).str(), 0);
    if (store && store->isWritable())
      return *store;
  }
  invalid("there is nowhere to compile: none of '{0}', '{1}' and /dev/shm can "
          "hold a private folder",
          Store::configuredRoot(), temporary);
}

/// Tells a person at a terminal what the wait is for, unless the thread is
/// destroyed within a second.
static std::jthread announceWait(const std::string &name) {
  if (!isatty(STDERR_FILENO))
    return {};
  return std::jthread([name](const std::stop_token &done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, std::chrono::seconds(1),
                                           [] { return false; });
    if (!done.stop_requested())
      std::fprintf(stderr, "onnxc: compiling %s for its first use\n",
                   name.c_str());
  });
}

static void writeParts(const std::string &path, ArrayRef<StringRef> parts) {
  std::ofstream file(path, std::ios::binary);
  for (StringRef part : parts)
    file << std::string_view(part);
  if (!file.flush())
    invalid("cannot write '{0}'", path);
}

CachedCompiler::CachedCompiler(Source given)
    : source(std::move(given)),
      own(Store::open(Store::configuredRoot(), Store::configuredLimit())),
      modelDigest(digestOfModel()) {
  described =
      readWhole(obtain({"inspect", "--json"}, "", "").path("output.txt"));
}

std::string CachedCompiler::digestOfFile(StringRef path) const {
  return own ? own->digestOfFile(path) : cache::digestOfFile(path);
}

std::string CachedCompiler::digestOfModel() const {
  if (source.path.empty())
    return digestOf(source.bytes);
  // The ending says how the file is read.
  return digestOf(
      {digestOfFile(source.path), llvm::sys::path::extension(source.path)});
}

std::vector<std::string> CachedCompiler::externalFiles() const {
  std::vector<std::string> files;
  llvm::json::Value value = llvm::cantFail(llvm::json::parse(described));
  if (!source.path.empty())
    for (const auto &name : *value.getAsObject()->getArray("external_data"))
      files.push_back(formatv("{0}/{1}",
                              llvm::sys::path::parent_path(source.path),
                              name.getAsString().value_or("")));
  return files;
}

std::string CachedCompiler::digestOfData() const {
  std::string digests = digestOf(source.data);
  for (const std::string &file : externalFiles())
    digests += digestOfFile(file);
  return digests;
}

Entry CachedCompiler::obtain(std::vector<std::string> arguments,
                             StringRef dataDigest, StringRef output) const {
  static const std::string cpu = describeThisCpu();
  std::string compiler;
  for (const std::string &file : compilerFiles())
    compiler += digestOfFile(file);
  SmallVector<StringRef> parts{compiler, cpu, modelDigest, dataDigest};
  llvm::append_range(parts, arguments);
  std::string key = digestOf(parts),
              label = llvm::join(arguments, " ") + " " + source.name;
  if (std::optional<Entry> found = own ? own->find(key) : std::nullopt)
    return std::move(*found);

  auto make = [&](StringRef folder) {
    std::string model = (folder + "/model.onnx").str(),
                data = (folder + "/" + Source::dataFile).str();
    if (source.path.empty()) {
      writeParts(model, source.bytes);
      writeParts(data, source.data);
    }
    if (!output.empty())
      arguments.push_back(("--output=" + folder + "/" + output).str());
    arguments.push_back(source.path.empty() ? model : source.path);
    runCompiler(arguments, folder);
    for (const std::string &file : {model, data})
      std::ignore = llvm::sys::fs::remove(file);
    if (!source.path.empty() &&
        (digestOfModel() != modelDigest ||
         (!dataDigest.empty() && digestOfData() != dataDigest)))
      invalid("'{0}' has changed since it was opened", source.path);
  };
  std::jthread notice = announceWait(source.name);
  return (own && own->isWritable() ? *own : openTemporaryStore())
      .findOrMake(key, label, make);
}

Compiled CachedCompiler::compile(std::vector<std::string> flags) const {
  uint64_t bytes = source.bytes.size();
  for (StringRef part : source.data)
    bytes += part.size();
  std::vector<std::string> files = externalFiles();
  files.push_back(source.path);
  for (const std::string &file : files)
    if (uint64_t size = 0; !llvm::sys::fs::file_size(file, size))
      bytes += size;
  // Only external weights can be streamed to meet a budget.
  bool isExternal =
      bytes > mostEmbeddedBytes || llvm::any_of(flags, [](StringRef flag) {
        return flag.starts_with("--memory-budget");
      });
  if (isExternal)
    flags.emplace_back("--weights=external");
  flags.insert(flags.begin(), "compile");

  Entry entry = obtain(std::move(flags), digestOfData(), "model.so");
  std::string library = entry.path("model.so"),
              weights = isExternal ? entry.path("model.weights") : "";
  Compiled compiled{std::move(entry), library, weights};
  if (struct statvfs disk{};
      statvfs(library.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC)) {
    compiled.copy = std::make_unique<MemoryFile>(readWhole(library));
    compiled.library = compiled.copy->path();
  }
  return compiled;
}

} // namespace onnxc::cache
