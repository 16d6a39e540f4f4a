// A loop that copies later tiles to shared memory while it uses this one.

#pragma once

#include "targets/CUDA/Strategies/SharedMatrix.h"

namespace onnxc::cuda {

class Pipeline {
public:
  /// A matrix with a tile for each stage, and where its tile of some index
  /// starts.
  struct Stream {
    const SharedMatrix *matrix;
    std::function<std::pair<Int, Int>(Int index)> rowAndStep;
  };

  /// Starts the first copies of `count` tiles from each stream. With a `lag` of
  /// one, a tile may still be read until the next has been used.
  Pipeline(Kernel &k, SmallVector<Stream> streams, Int count, int64_t stages,
           int64_t threads, int64_t lag = 0);

  /// Calls `use` with each index, once its tiles are in their stage.
  void run(State &state, Emitter::Body use) const;

private:
  void fetch(Int index) const;
  void waitForThreads(int64_t pending) const;
  void forEachBarrier(const Twine &instruction) const;

  Kernel &k;
  SmallVector<Stream> streams;
  Int count;
  int64_t stages, threads;
  /// How far the copies are ahead of the tile in use.
  int64_t ahead;
  /// The bytes of a stage that come by tensor maps, and that stage's mbarrier.
  int64_t mappedBytes = 0;
  Ptr barriers;
  bool usesThreads = false;
};

} // namespace onnxc::cuda
