// Compares the meaning of sentences with all-MiniLM-L6-v2. docs/tutorial.md
// shows how to build it.
//
//   similar vocab.txt QUESTION SENTENCE...

#include "tokenizer.h"

#include <math.h>
#include <minilm.h>
#include <stdio.h>

enum {
  MAX_TOKENS = MINILM_DIM_SEQUENCE_LENGTH_MAX,
  WIDTH = MINILM_OUT_LAST_HIDDEN_STATE_DIM2
};

// The embedding of a sentence is the mean of the vectors of its tokens.
static onnxc_status embed(onnxc_context *context, const char *sentence,
                          float embedding[WIDTH]) {
  static int64_t ids[MAX_TOKENS], mask[MAX_TOKENS], types[MAX_TOKENS];
  static float vectors[MAX_TOKENS][WIDTH];
  int tokens = tokenize(sentence, ids, MAX_TOKENS);
  for (int t = 0; t < tokens; ++t)
    mask[t] = 1;

  onnxc_status status =
      minilm_run(context, 1, tokens, ids, mask, types, &vectors[0][0]);

  for (int i = 0; i < WIDTH; ++i) {
    embedding[i] = 0;
    for (int t = 0; t < tokens; ++t)
      embedding[i] += vectors[t][i] / (float)tokens;
  }
  return status;
}

static float dot(const float *a, const float *b) {
  float sum = 0;
  for (int i = 0; i < WIDTH; ++i)
    sum += a[i] * b[i];
  return sum;
}

static float cosine(const float *a, const float *b) {
  return dot(a, b) / sqrtf(dot(a, a) * dot(b, b));
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fputs("usage: similar vocab.txt QUESTION SENTENCE...\n", stderr);
    return 2;
  }
  if (!read_vocabulary(argv[1])) {
    perror(argv[1]);
    return 1;
  }

  char reason[256] = "";
  onnxc_options options = onnxc_default_options();
  options.message = reason;
  options.message_capacity = sizeof reason;
  onnxc_context *context = NULL;
  if (onnxc_create(minilm_model(), &options, &context) != ONNXC_OK) {
    fprintf(stderr, "%s\n", reason);
    return 1;
  }

  float question[WIDTH], sentence[WIDTH];
  onnxc_status status = embed(context, argv[2], question);
  for (int i = 3; status == ONNXC_OK && i < argc; ++i) {
    status = embed(context, argv[i], sentence);
    if (status == ONNXC_OK)
      printf("%5.2f  %s\n", cosine(question, sentence), argv[i]);
  }
  if (status != ONNXC_OK)
    fprintf(stderr, "%s\n", onnxc_message(context));
  onnxc_destroy(context);
  return status != ONNXC_OK;
}
