#include "lib/Artifact/WeightsFile.h"

#include "lib/Artifact/Packing.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/xxhash.h"

namespace onnxc {

/// A block's hash combines those of its pages, so that the runtime can work it
/// out with one page in memory.
static uint64_t hashBlock(StringRef block) {
  constexpr uint64_t prime = 0x9E3779B185EBCA87;
  uint64_t hash = 0;
  for (size_t at = 0; at < block.size(); at += hashedPageBytes)
    hash = hash * prime + llvm::xxHash64(block.substr(at, hashedPageBytes));
  return hash;
}

std::vector<uint64_t> writeWeightsFile(const PackedWeights &weights,
                                       uint64_t identity, raw_ostream &os,
                                       Jobs jobs) {
  constexpr uint64_t version = 1, headerBytes = 4096;
  const uint64_t fields[] = {version, weights.size(), identity};
  os << weightsMagic;
  llvm::support::endian::write(os, ArrayRef(fields), llvm::endianness::little);
  os.write_zeros(headerBytes - weightsMagic.size() - sizeof fields);

  uint64_t blockBytes = weightsBlockBytes(weights.size());
  std::vector<uint64_t> hashes(llvm::divideCeil(weights.size(), blockBytes));
  weights.writeTo(os, jobs, [&](uint64_t offset, ArrayRef<char> bytes) {
    StringRef chunk(bytes.data(), bytes.size());
    for (size_t at = 0; at < chunk.size(); at += blockBytes)
      hashes[(offset + at) / blockBytes] =
          hashBlock(chunk.substr(at, blockBytes));
  });
  return hashes;
}

} // namespace onnxc
