// A folder of results by key, which the processes of one user share.
// docs/formats.md has its layout.
//
// An entry is made in a folder of its own and renamed into place, under an
// exclusive lock for its key. Whoever uses it holds a shared lock on its
// manifest, which keeps it from being trimmed.

#pragma once

#include "lib/Cache/FileLock.h"
#include "llvm/Support/Chrono.h"

#include <string>
#include <vector>

namespace onnxc::cache {

/// A folder whose files stay in place as long as this lives.
struct Entry {
  std::string folder;
  FileLock pin;

  std::string path(StringRef file) const { return (folder + "/" + file).str(); }
};

struct Listing {
  std::string key;
  /// What it was made from, for people.
  std::string label;
  uint64_t bytes = 0;
  llvm::sys::TimePoint<> lastUse = {};
};

class Store {
public:
  /// Where the environment puts the user's cache, and how large it may grow.
  static std::string configuredRoot();
  static uint64_t configuredLimit();

  /// Creates what is missing. There is no store if that fails, or if another
  /// user could put code into it.
  static std::optional<Store> open(StringRef root, uint64_t limit);

  bool isWritable() const;
  std::string digestOfFile(StringRef path) const;

  /// A damaged entry counts as missing.
  std::optional<Entry> find(StringRef key) const;
  /// If the entry is missing, one caller's `make` fills a folder with its
  /// files, and the other callers wait for that.
  Entry findOrMake(StringRef key, StringRef label,
                   function_ref<void(StringRef folder)> make) const;

  /// The latest to be used comes first.
  std::vector<Listing> list() const;
  /// Removes what killed processes have left, and then the entries that have
  /// gone unused the longest, down to `bytes`. Those in use stay.
  void trim(uint64_t bytes) const;

private:
  Store(std::string folder, uint64_t limit)
      : folder(std::move(folder)), limit(limit) {}

  std::string path(StringRef part, StringRef name = "") const;
  std::string lockFile(StringRef key) const;
  Entry publish(StringRef key, StringRef label,
                function_ref<void(StringRef folder)> make) const;
  bool evict(StringRef key) const;

  std::string folder;
  uint64_t limit;
};

} // namespace onnxc::cache
