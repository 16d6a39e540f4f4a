#include "lib/Artifact/WeightsFile.h"

#include "lib/Artifact/Packing.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/xxhash.h"

namespace onnxc {

namespace {

/// Passes the weights on. A block's hash combines those of its pages, so that
/// the runtime can work it out with one page in memory.
class BlockHasher : public raw_ostream {
public:
  BlockHasher(raw_ostream &os, uint64_t total)
      : raw_ostream(/*unbuffered=*/true), os(os), total(total),
        blockBytes(weightsBlockBytes(total)),
        hashes(llvm::divideCeil(total, blockBytes)) {}

  std::vector<uint64_t> takeHashes() { return std::move(hashes); }

private:
  uint64_t current_pos() const override { return written; }

  void write_impl(const char *data, size_t size) override {
    constexpr uint64_t prime = 0x9E3779B185EBCA87;
    os.write(data, size);
    for (StringRef rest(data, size); !rest.empty();) {
      StringRef piece = rest.take_front(hashedPageBytes - page.size());
      rest = rest.drop_front(piece.size());
      page += piece;
      written += piece.size();
      if (page.size() == hashedPageBytes || written == total) {
        uint64_t &hash = hashes[(written - 1) / blockBytes];
        hash = hash * prime + llvm::xxHash64(page);
        page.clear();
      }
    }
  }

  raw_ostream &os;
  uint64_t total, blockBytes, written = 0;
  std::vector<uint64_t> hashes;
  std::string page;
};

} // namespace

std::vector<uint64_t> writeWeightsFile(const Summary &summary,
                                       raw_ostream &os) {
  constexpr uint64_t version = 1, headerBytes = 4096;
  const uint64_t fields[] = {version, summary.weightBytes,
                             summary.weightsIdentity};
  os << weightsMagic;
  llvm::support::endian::write(os, ArrayRef(fields), llvm::endianness::little);
  os.write_zeros(headerBytes - weightsMagic.size() - sizeof fields);
  BlockHasher hasher(os, summary.weightBytes);
  writeWeights(summary, hasher);
  return hasher.takeHashes();
}

} // namespace onnxc
