// Reads external weights. lib/Artifact/WeightsFile.cpp writes them.

#ifndef ONNXC_WEIGHTS_FILE_H
#define ONNXC_WEIGHTS_FILE_H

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

// These check the header, and set `context->weights` unless they are streamed.
bool open_weights_file(onnxc_context *context);
bool open_weights_in_memory(onnxc_context *context);
// The offset is among the weights.
bool read_weights(onnxc_context *context, void *to, uint64_t offset,
                  uint64_t bytes);

// Makes each block be checked again when it is next used.
void forget_blocks(onnxc_context *context);
// These surround a run, and fail it if the file of weights has become another.
bool check_weights_before_run(onnxc_context *context);
void check_weights_after_run(onnxc_context *context);

#endif
