// The workspace of `attention.tiles`, and how a block of keys and values gets
// there.

#pragma once

#include "targets/CPU/Strategies/Attention.h"

namespace onnxc::cpu {

struct AttentionVariant {
  int64_t queryVectors = 1, keysPerBlock = 1;

  void forEachField(auto visit) {
    visit("query_vectors", queryVectors);
    visit("keys_per_block", keysPerBlock);
  }
};

/// The workspace is lines of `width` floats, one for each query. These are the
/// first lines of its parts.
struct AttentionLines {
  AttentionLines(AttentionOp op, const AttentionVariant &variant,
                 const Machine &machine, MicrokernelChoice microkernel)
      : microkernel(microkernel), takesPairs(microkernel->kStep == 2),
        width(variant.queryVectors * machine.lanes),
        block(variant.keysPerBlock), keepAt(scoresAt + block),
        biasAt(keepAt + (op.getKeep() ? block : 0)),
        valuesAt(biasAt + (op.getBias() ? block : 0)),
        valuePitch(ceilDiv(shapeOf(op.getValue()).back(), machine.lanes)
                       .constantTerm() *
                   machine.lanes),
        keysAt(valuesAt + llvm::divideCeilSigned(block * valuePitch, width)),
        keyLength(machine.isBare() && !takesPairs
                      ? 0
                      : shapeOf(op.getKey()).back().asStatic().value_or(0)),
        tilesAt(keysAt + llvm::divideCeilSigned(block * keyLength, width)),
        perTile(ownLines + valuePitch + shapeOf(op.getQuery()).back()) {}

  /// A tile reads keys an element at a time, which is too slow a way to convert
  /// them.
  bool copiesKeys(const Memory &keys) const {
    return takesPairs || (keyLength > 0 && !keys.base.element.isF32());
  }

  static constexpr int64_t scoresAt = 0, ownLines = 4;
  MicrokernelChoice microkernel;
  bool takesPairs;
  int64_t width, block, keepAt, biasAt, valuesAt, valuePitch, keysAt;
  /// Zero if there is no room for keys.
  int64_t keyLength;
  int64_t tilesAt;
  /// Each tile of queries has its softmax's state, its result and its queries.
  Size perTile;
};

inline Ptr asWords(Ptr floats) {
  return floats.emitter->pointer(floats.address, floats.emitter->getI32Type());
}

/// Rounds two vectors of floats to bf16, and puts them side by side in words.
Value pairOf(Kernel &k, Value first, Value second);

/// Copies the values of a block into the workspace, and if need be its keys.
void stageBlock(Head &head, const AttentionLines &lines, Int firstKey,
                const Size &count);

/// Whether a block's values are all finite. Null if the block would count even
/// so, where the mask hides it.
Value checkValues(Head &head, Int firstKey, const Size &count);

} // namespace onnxc::cpu
