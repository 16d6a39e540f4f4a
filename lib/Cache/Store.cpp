#include "lib/Cache/Store.h"

#include "lib/Cache/Digest.h"
#include "lib/Support/ByteSize.h"
#include "lib/Support/Throw.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <fstream>
#include <map>
#include <unistd.h>

namespace onnxc::cache {

namespace fs = llvm::sys::fs;
namespace json = llvm::json;

/// A release with another layout keeps a folder of its own beside this one.
static constexpr StringLiteral layoutVersion = "v1";
static constexpr StringLiteral manifestName = "/manifest.json";

namespace {
struct Manifest {
  std::string label;
  /// Of each other file of the entry, by its name.
  std::map<std::string, std::string> digests;
};
} // namespace

static std::optional<Manifest> readManifest(const std::string &entry) {
  auto file = llvm::MemoryBuffer::getFile(entry + manifestName);
  std::optional<json::Value> value =
      file ? llvm::expectedToOptional(json::parse((*file)->getBuffer()))
           : std::nullopt;
  if (!value)
    return std::nullopt;
  Manifest manifest;
  json::Path::Root root;
  json::ObjectMapper fields(*value, root);
  if (fields && fields.map("label", manifest.label) &&
      fields.map("digests", manifest.digests) && !manifest.digests.empty())
    return manifest;
  return std::nullopt;
}

static std::vector<std::string> contentsOf(StringRef folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator item(folder, error), end; !error && item != end;
       item.increment(error))
    paths.push_back(item->path());
  return paths;
}

static void writeManifest(const std::string &entry, StringRef label) {
  json::Object digests;
  for (const std::string &file : contentsOf(entry))
    digests[llvm::sys::path::filename(file).str()] = digestOfFile(file);
  json::Value manifest = json::Object{
      {"label", json::isUTF8(label) ? label.str() : json::fixUTF8(label)},
      {"digests", std::move(digests)}};
  if (!(std::ofstream((entry + manifestName).str())
        << formatv("{0:2}\n", manifest).str() << std::flush))
    invalid("cannot write to '{0}'", entry);
}

static llvm::sys::TimePoint<> timeOf(const Twine &file) {
  fs::file_status status;
  std::ignore = fs::status(file, status);
  return status.getLastModificationTime();
}

/// Whether only this user can write into `folder`, or replace it in `root`.
static bool isPrivate([[maybe_unused]] StringRef root,
                      [[maybe_unused]] StringRef folder) {
#ifdef _WIN32
  return true; // A user's folders are private by inheritance.
#else
  fs::file_status outer, inner;
  if (fs::status(root, outer) || fs::status(folder, inner, /*follow=*/false))
    return false;
  auto allows = [](const fs::file_status &status, fs::perms some) {
    return (status.permissions() & some) != fs::no_perms;
  };
  return (outer.getUser() == geteuid() || outer.getUser() == 0) &&
         (!allows(outer, fs::others_write) || allows(outer, fs::sticky_bit)) &&
         fs::is_directory(inner) && inner.getUser() == geteuid() &&
         !allows(inner, fs::group_write | fs::others_write);
#endif
}

std::string Store::configuredRoot() {
  SmallString<128> root(
      llvm::sys::Process::GetEnv("ONNXC_MODEL_CACHE").value_or(""));
  if (root.empty() && llvm::sys::path::cache_directory(root))
    llvm::sys::path::append(root, "onnxc", "compiled");
  return std::string(root);
}

uint64_t Store::configuredLimit() {
  std::string text =
      llvm::sys::Process::GetEnv("ONNXC_MODEL_CACHE_LIMIT").value_or("");
  std::optional<uint64_t> bytes = parseByteSize(text.empty() ? "8GiB" : text);
  if (!bytes)
    wrongUsage("ONNXC_MODEL_CACHE_LIMIT takes a size such as 2GiB, not '{0}'",
               text);
  return *bytes;
}

std::optional<Store> Store::open(StringRef root, uint64_t limit) {
  SmallString<128> folder(root);
  if (root.empty() || fs::make_absolute(folder))
    return std::nullopt;
  llvm::sys::path::append(folder, layoutVersion);
  auto create = [](const Twine &path) {
    std::ignore =
        fs::create_directories(path, /*IgnoreExisting=*/true, fs::owner_all);
  };
  create(folder);
  if (!isPrivate(root, folder))
    return std::nullopt;
  Store store(std::string(folder), limit);
  for (StringRef part : {"digests", "entries", "locks", "partial"})
    create(store.path(part));
  return store;
}

std::string Store::path(StringRef part, StringRef name) const {
  return (folder + "/" + part + "/" + name).str();
}

/// Keys share 256 lock files, so that none of those ever has to be removed.
std::string Store::lockFile(StringRef key) const {
  return path("locks", key.take_front(2));
}

bool Store::isWritable() const { return fs::can_write(path("partial")); }

std::string Store::digestOfFile(StringRef file) const {
  return cache::digestOfFile(file, path("digests"));
}

std::optional<Entry> Store::find(StringRef key) const {
  std::string place = path("entries", key);
  std::optional<FileLock> pin = FileLock::shared((place + manifestName).str());
  std::optional<Manifest> manifest = pin ? readManifest(place) : std::nullopt;
  if (!pin || !manifest)
    return std::nullopt;
  Entry entry{place, std::move(*pin)};
  try {
    for (const auto &[name, digest] : manifest->digests)
      if (digestOfFile(entry.path(name)) != digest)
        return std::nullopt;
  } catch (const Error &) {
    return std::nullopt;
  }
  entry.pin.touch();
  return entry;
}

Entry Store::findOrMake(StringRef key, StringRef label,
                        function_ref<void(StringRef)> make) const {
  if (std::optional<Entry> found = find(key))
    return std::move(*found);
  std::optional<FileLock> lock = FileLock::exclusive(lockFile(key));
  if (std::optional<Entry> found = find(key))
    return std::move(*found);
  Entry entry = publish(key, label, make);
  lock.reset();
  trim(limit);
  return entry;
}

Entry Store::publish(StringRef key, StringRef label,
                     function_ref<void(StringRef)> make) const {
  auto check = [&](std::error_code error) {
    if (error)
      invalid("cannot write to '{0}': {1}", folder, error.message());
  };
  // The name is new, since a killed process may have left its compiler running.
  SmallString<128> partial;
  check(fs::createUniqueDirectory(path("partial", key), partial));
  auto cleanUp = llvm::make_scope_exit(
      [&] { std::ignore = fs::remove_directories(partial); });
  make(partial);
  writeManifest(std::string(partial), label);
  std::optional<FileLock> pin =
      FileLock::shared((partial + manifestName).str());
  if (!pin)
    invalid("cannot read from '{0}'", partial);

  std::string place = path("entries", key);
  std::ignore = fs::remove_directories(place);
  check(fs::rename(partial, place));
  return {place, std::move(*pin)};
}

std::vector<Listing> Store::list() const {
  std::vector<Listing> all;
  for (const std::string &entry : contentsOf(path("entries"))) {
    std::optional<Manifest> manifest = readManifest(entry);
    Listing listing{.key = llvm::sys::path::filename(entry).str(),
                    .label = manifest ? manifest->label : "damaged",
                    .lastUse = timeOf(entry + manifestName)};
    for (const std::string &file : contentsOf(entry))
      if (uint64_t bytes = 0; !fs::file_size(file, bytes))
        listing.bytes += bytes;
    all.push_back(std::move(listing));
  }
  llvm::sort(all, [](const Listing &a, const Listing &b) {
    return a.lastUse > b.lastUse;
  });
  return all;
}

bool Store::evict(StringRef key) const {
  std::string place = path("entries", key);
  std::optional<FileLock> lock = FileLock::tryExclusive(lockFile(key));
  if (!lock)
    return false;
  std::optional<FileLock> unused =
      FileLock::tryExclusive((place + manifestName).str());
  return unused && !fs::remove_directories(place, /*IgnoreErrors=*/false);
}

void Store::trim(uint64_t bytes) const {
  for (const std::string &partial : contentsOf(path("partial")))
    if (std::optional<FileLock> idle = FileLock::tryExclusive(
            lockFile(llvm::sys::path::filename(partial))))
      std::ignore = fs::remove_directories(partial);

  std::vector<Listing> all = list();
  uint64_t total = 0;
  for (const Listing &listing : all)
    total += listing.bytes;
  for (const Listing &listing : llvm::reverse(all))
    if ((total > bytes || bytes == 0) && evict(listing.key))
      total -= listing.bytes;

  // A note does not say whether its file is still there, so it expires.
  auto oldest =
      std::chrono::system_clock::now() - std::chrono::days(bytes ? 90 : 0);
  for (const std::string &note : contentsOf(path("digests")))
    if (timeOf(note) <= oldest)
      std::ignore = fs::remove(note);
}

} // namespace onnxc::cache
