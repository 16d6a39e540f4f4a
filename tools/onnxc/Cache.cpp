#include "lib/Cache/Store.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Commands.h"

namespace onnxc::cli {

void cacheCommand(const CacheFlags &flags) {
  std::string root = cache::Store::configuredRoot();
  uint64_t limit = cache::Store::configuredLimit();
  std::optional<cache::Store> store = cache::Store::open(root, limit);
  if (!store)
    invalid("'{0}' cannot be a cache: it must be a folder of this user's, to "
            "which others cannot write",
            root);
  if (flags.trims && !store->isWritable())
    invalid("cannot write to '{0}'", root);
  if (flags.trims)
    store->trim(flags.bytes.value_or(limit));

  std::vector<cache::Listing> entries = store->list();
  uint64_t total = 0;
  for (const cache::Listing &entry : entries) {
    total += entry.bytes;
    if (!flags.trims)
      llvm::outs() << formatv("{0:%Y-%m-%d %H:%M}  {1,10}  {2}\n",
                              entry.lastUse, formatByteSize(entry.bytes),
                              escaped(entry.label));
  }
  bool areInUse = flags.trims && total > flags.bytes.value_or(limit);
  llvm::outs() << formatv(
      "{0}: {1} {2}{3}, {4} of at most {5}\n", root, entries.size(),
      entries.size() == 1 ? "entry" : "entries", areInUse ? " in use" : "",
      formatByteSize(total), formatByteSize(limit));
}

} // namespace onnxc::cli
