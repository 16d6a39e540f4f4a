// Generation and sequences through the C interface. It prints the tokens that
// follow a prompt.

#include "check.h"

#include <decoder.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 50, COUNT = 12, PROMPT = 9 };

static onnxc_context *context;
static int allocations, allocations_at_token[COUNT];

static void *allocate(void *user, size_t bytes, size_t alignment) {
  (void)user;
  ++allocations;
  return aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

static void release(void *user, void *memory) {
  (void)user;
  free(memory);
}

static int note_allocations(void *count, int64_t token) {
  (void)token;
  allocations_at_token[(*(int *)count)++] = allocations;
  return 0;
}

static void cancel_after(void *launches_left, const onnxc_event *event) {
  (void)event;
  if ((*(int *)launches_left)-- == 0)
    onnxc_cancel(context);
}

// Two sequences of different lengths, with a run cancelled after each launch.
static int check_cancels(void) {
  static char saved[DECODER_STATE_BYTES], again[DECODER_STATE_BYTES];
  const int32_t rows[] = {5, 2};
  const int64_t ids[] = {7, 8};
  float logits[2 * WORDS];
  size_t bytes = 0;
  CHECK(onnxc_select(context, rows, 2) == ONNXC_OK);
  CHECK(onnxc_save_state(context, saved, sizeof saved, &bytes) == ONNXC_OK);
  for (int cancelled = 0; cancelled < decoder_model()->launch_count;
       ++cancelled) {
    int left = cancelled;
    onnxc_trace(context, cancel_after, &left);
    CHECK(decoder_run(context, 2, 1, 0, ids, NULL, logits) == ONNXC_CANCELLED);
    CHECK(onnxc_save_state(context, again, bytes, NULL) == ONNXC_OK);
    CHECK(memcmp(saved, again, bytes) == 0);
  }
  onnxc_trace(context, NULL, NULL);
  CHECK(decoder_run(context, 2, 1, 0, ids, NULL, logits) == ONNXC_OK);
  CHECK(onnxc_sequence_length(context, 2) == PROMPT + COUNT);
  CHECK(onnxc_sequence_length(context, 5) == 2 + COUNT);
  return 0;
}

int main(void) {
  onnxc_allocator allocator = {allocate, release, NULL};
  onnxc_options options = onnxc_default_options();
  options.allocator = &allocator;
  CHECK(onnxc_sequence_count(decoder_model()) == 8);
  CHECK(onnxc_role_of(decoder_model(), 1) == ONNXC_DERIVED);
  CHECK(onnxc_create(decoder_model(), &options, &context) == ONNXC_OK);

  const int64_t prompt[PROMPT] = {3, 1, 4, 1, 5, 9, 2, 6, 5};
  int64_t tokens[COUNT];
  int count = 0;
  onnxc_request requests[] = {onnxc_request_for(prompt, PROMPT, COUNT),
                              onnxc_request_for(prompt, 2, COUNT)};
  requests[0].sequence = 2;
  requests[0].tokens = tokens;
  requests[0].on_token = note_allocations;
  requests[0].user = &count;
  requests[1].sequence = 5;
  requests[1].temperature = 1;
  requests[1].top_p = 0.9f;
  CHECK(onnxc_generate(context, requests, 2) == ONNXC_OK);
  CHECK(count == COUNT && requests[0].finish == ONNXC_FINISH_MAX_TOKENS);
  CHECK(allocations_at_token[0] == allocations);
  for (int i = 0; i < COUNT; ++i)
    printf("%d\n", (int)tokens[i]);

  int status = check_cancels();
  onnxc_destroy(context);
  return status;
}
