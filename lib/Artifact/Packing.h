// The weights of an artifact, in the layouts that its kernels read.

#pragma once

#include "lib/Artifact/Panels.h"
#include "lib/Support/Parallel.h"
#include "lib/Support/Weights.h"

#include <optional>
#include <vector>

namespace onnxc {

struct Summary;

/// The packed bytes are never in memory as a whole. They are made in chunks,
/// which any thread may ask for in any order, and which are the same whatever
/// that order is. This lives as long as the plan's context.
class PackedWeights {
public:
  explicit PackedWeights(const Summary &summary);

  uint64_t size() const { return totalBytes; }

  using ChunkVisitor = function_ref<void(uint64_t offset, ArrayRef<char>)>;

  /// Writes all chunks in order. `visit` sees each of them too, on the thread
  /// that has packed it. Each chunk but the last is a whole number of the
  /// runtime's hashed blocks.
  void writeTo(raw_ostream &os, Jobs jobs, ChunkVisitor visit = nullptr) const;

  /// Tells these weights from those of any other model, or packed otherwise.
  uint64_t identity(Jobs jobs) const;

  /// Of the floats that are packed, which are those that products multiply by.
  uint64_t countDenormals(Jobs jobs) const;

private:
  struct Weight {
    /// Where it lies among the packed bytes.
    uint64_t begin, end;
    OwnedBytes source;
    bool holdsFloats;
    /// Both are absent if it is stored as it is.
    Attribute packing;
    std::optional<PanelPacker> packer;
  };

  OwnedBytes packChunk(size_t index) const;

  /// In the order of their places.
  std::vector<Weight> weights;
  uint64_t totalBytes, chunkBytes;
};

} // namespace onnxc
