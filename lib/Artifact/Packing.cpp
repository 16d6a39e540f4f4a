#include "lib/Artifact/Packing.h"

#include "lib/Report/Summary.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/WeightBlocks.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/xxhash.h"

#include <atomic>

namespace onnxc {

/// A chunk of this size is still in the cache when it is written.
constexpr uint64_t usualChunkBytes = 1 << 20;

static PanelFormat formatOf(plan::PackingAttr packing) {
  DenseF64ArrayAttr transform = packing.getTransform();
  return {.offset = packing.getOffset(),
          .shape = packing.getShape(),
          .strides = packing.getStrides(),
          .width = packing.getWidth(),
          .group = packing.getGroup(),
          .transform = transform ? transform.asArrayRef() : ArrayRef<double>()};
}

PackedWeights::PackedWeights(const Summary &summary)
    : totalBytes(summary.weightBytes),
      chunkBytes(std::max(usualChunkBytes, weightsBlockBytes(totalBytes))) {
  for (const auto &[value, packing, offset] : summary.weights) {
    OwnedBytes source = constantBytes(value);
    uint64_t bytes = source.data.size();
    std::optional<PanelPacker> packer;
    if (packing) {
      packer.emplace(source.data.data(), byteWidth(value.getElementType()),
                     formatOf(packing));
      bytes = packer->lineCount() * packer->lineBytes();
    }
    if (bytes > 0)
      weights.push_back({offset, offset + bytes, source,
                         value.getElementType().isF32(), packing, packer});
  }
}

OwnedBytes PackedWeights::packChunk(size_t index) const {
  uint64_t begin = index * chunkBytes,
           end = std::min(begin + chunkBytes, totalBytes);
  auto first = llvm::partition_point(
      weights, [&](const Weight &weight) { return weight.end <= begin; });
  auto last = llvm::partition_point(
      weights, [&](const Weight &weight) { return weight.begin < end; });
  if (first != last && !first->packer && first->begin <= begin &&
      end <= first->end)
    return {first->source.data.slice(begin - first->begin, end - begin),
            first->source.owner};

  // Lines are packed whole, so those at both ends may reach into a margin.
  uint64_t margin = 0;
  for (const Weight &weight : llvm::make_range(first, last))
    if (weight.packer)
      margin = std::max<uint64_t>(margin, weight.packer->lineBytes());
  std::shared_ptr<char[]> buffer(new char[end - begin + 2 * margin]);
  auto at = [&](uint64_t offset) {
    return buffer.get() + (offset + margin - begin);
  };

  uint64_t filled = begin;
  for (const Weight &weight : llvm::make_range(first, last)) {
    uint64_t from = std::max(begin, weight.begin),
             to = std::min(end, weight.end);
    std::fill(at(filled), at(from), 0);
    filled = to;
    if (!weight.packer) {
      llvm::copy(weight.source.data.slice(from - weight.begin, to - from),
                 at(from));
      continue;
    }
    int64_t lineBytes = weight.packer->lineBytes(),
            firstLine = static_cast<int64_t>(from - weight.begin) / lineBytes;
    weight.packer->pack(firstLine,
                        llvm::divideCeilSigned(
                            static_cast<int64_t>(to - weight.begin), lineBytes),
                        at(weight.begin + firstLine * lineBytes));
  }
  std::fill(at(filled), at(end), 0);
  return {{at(begin), at(end)}, buffer};
}

void PackedWeights::writeTo(raw_ostream &os, Jobs jobs,
                            ChunkVisitor visit) const {
  os.reserveExtraSpace(totalBytes);
  // Tasks start in order, so the one whose turn it is has always started.
  std::atomic<size_t> turn = 0;
  jobs.forEach(llvm::divideCeil(totalBytes, chunkBytes), [&](size_t index) {
    OwnedBytes chunk;
    // A task that throws must take its turn too, or the next would never end.
    auto write = llvm::make_scope_exit([&] {
      for (size_t current = turn; current != index; current = turn)
        turn.wait(current);
      os.write(chunk.data.data(), chunk.data.size());
      ++turn;
      turn.notify_all();
    });
    chunk = packChunk(index);
    if (visit)
      visit(index * chunkBytes, chunk.data);
  });
}

uint64_t PackedWeights::identity(Jobs jobs) const {
  std::vector<uint64_t> hashes(weights.size());
  jobs.forEach(weights.size(), [&](size_t index) {
    ArrayRef<char> bytes = weights[index].source.data;
    hashes[index] = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
  });
  std::string outline;
  llvm::raw_string_ostream os(outline);
  for (auto [weight, hash] : llvm::zip(weights, hashes))
    os << weight.begin << ' ' << weight.packing << hash << '\n';
  return llvm::xxh3_64bits(outline);
}

uint64_t PackedWeights::countDenormals(Jobs jobs) const {
  std::atomic<uint64_t> count = 0;
  jobs.forEach(weights.size(), [&](size_t index) {
    if (const Weight &weight = weights[index];
        weight.packer && weight.holdsFloats)
      count += onnxc::countDenormals(weight.source.data);
  });
  return count;
}

} // namespace onnxc
