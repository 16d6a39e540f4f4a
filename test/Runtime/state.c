// The state of a decoder through the C interface. A run is cancelled after each
// of its launches in turn, and must change nothing.

#include "check.h"

#include <decoder.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 50, PROMPT = 4 };

static onnxc_context *context;
static const int64_t ids[] = {3, 1, 4, 1}, ones[] = {1, 1, 1, 1, 1};

static void cancel_after(void *launches_left, const onnxc_event *event) {
  (void)event;
  if ((*(int *)launches_left)-- == 0)
    onnxc_cancel(context);
}

static onnxc_status next_token(float *logits) {
  return decoder_run(context, 1, 1, PROMPT + 1, ids, ones, logits);
}

int main(void) {
  static char saved[DECODER_STATE_BYTES], again[DECODER_STATE_BYTES];
  float prompt[PROMPT * WORDS], expected[WORDS], logits[WORDS];
  size_t bytes = 0;
  CHECK(decoder_model()->state_count == 2 && DECODER_DIM_PAST_MAX == 40);
  CHECK(onnxc_create(decoder_model(), NULL, &context) == ONNXC_OK);
  CHECK(decoder_run(context, 1, PROMPT, PROMPT, ids, ones, prompt) == ONNXC_OK);
  CHECK(onnxc_save_state(context, saved, 9, &bytes) == ONNXC_INVALID_ARGUMENT);
  CHECK(onnxc_save_state(context, saved, bytes, NULL) == ONNXC_OK);
  CHECK(next_token(expected) == ONNXC_OK);
  CHECK(onnxc_rewind(context, PROMPT) == ONNXC_OK);

  int cancelled = 0;
  for (;; ++cancelled) {
    int left = cancelled;
    onnxc_trace(context, cancel_after, &left);
    onnxc_status status = next_token(logits);
    onnxc_trace(context, NULL, NULL);
    if (status == ONNXC_OK)
      break;
    CHECK(status == ONNXC_CANCELLED && onnxc_state_length(context) == PROMPT);
    CHECK(onnxc_save_state(context, again, bytes, NULL) == ONNXC_OK);
    CHECK(memcmp(saved, again, bytes) == 0);
  }
  CHECK(cancelled == decoder_model()->launch_count);
  for (int i = 0; i < WORDS; ++i)
    CHECK(logits[i] == expected[i]);

  CHECK(onnxc_restore_state(context, saved, bytes) == ONNXC_OK);
  CHECK(onnxc_state_length(context) == PROMPT);
  onnxc_destroy(context);
  return 0;
}
