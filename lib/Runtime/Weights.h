// What the files about external weights share. lib/Artifact/WeightsFile.cpp is
// their other half.

#ifndef ONNXC_WEIGHTS_H
#define ONNXC_WEIGHTS_H

#include "Runtime.h"

enum { HEADER_BYTES = 4096 };

// What a context has proved about its weights.
typedef struct weights_checks {
  char name[128]; // Of the file, for messages.
  // The rest holds while the file has this stamp, if that is a settled one.
  file_stamp stamp;
  bool is_settled;
  _Atomic uint32_t is_block_sound[]; // A bit for each.
} weights_checks;

static inline uint64_t block_words(void) {
  return onnxc_program.model.weights_bytes / onnxc_program.weights.block_bytes /
             32 +
         1;
}

//===--- WeightsFile.c ----------------------------------------------------===//

// These check the header, and set `context->weights` unless they are streamed.
bool open_weights_file(onnxc_context *context);
bool open_weights_in_memory(onnxc_context *context);
// The offset is among the weights.
bool read_weights(onnxc_context *context, void *to, uint64_t offset,
                  uint64_t bytes);

//===--- WeightsHashes.c --------------------------------------------------===//

// Fails the run unless each block that these weights touch has its hash.
// `content` is where they are in memory. Any thread may call it.
void check_blocks(onnxc_context *context, const char *content, uint64_t offset,
                  uint64_t bytes);
void forget_blocks(onnxc_context *context);

#endif
