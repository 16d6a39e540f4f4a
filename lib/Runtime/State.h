// What a context keeps between runs.

#ifndef ONNXC_STATE_H
#define ONNXC_STATE_H

#include "Runtime.h"

// The context's memory for its sequences, but for the elements of their state.
size_t sequences_bytes(void);
void place_sequences(onnxc_context *context, char *memory);
bool open_state(onnxc_context *context);

// The sequences that a call applies to.
static inline selection selection_of(const onnxc_context *context) {
  return context->selected.count > 0 ? context->selected : context->all;
}
// Fails the call, and returns NULL, if there is no such sequence.
sequence *find_sequence(onnxc_context *context, int64_t index);
// Counts it among the context's sequences from now on.
void mark_used(onnxc_context *context, const sequence *used);

int64_t length_of(const sequence *owner);
// Whether only the elements of their states differ.
bool are_alike(const sequence *a, const sequence *b);
void reset_sequence(onnxc_context *context, sequence *owner);
// Whether a sequence can lose so many of its last tokens. Fails the call if
// not.
bool can_cut_back(onnxc_context *context, const sequence *owner, int64_t count);
void cut_back(sequence *owner, int64_t count);

// Before a run: checks that the state has the capacity for a part, and points
// its ports to the buffers.
bool bind_state(onnxc_context *context, const part *part);
// After a run that has not failed.
void commit_state(onnxc_context *context, const part *part, int64_t new_tokens);

// These are the calls of the interface.
int64_t state_length(const onnxc_context *context);
int64_t sequence_length(const onnxc_context *context, int32_t index);
onnxc_status select_sequences(onnxc_context *context, const int32_t *indices,
                              int32_t count);
onnxc_status rewind_state(onnxc_context *context, int64_t length);
onnxc_status copy_sequence(onnxc_context *context, int32_t from, int32_t to);

#endif
