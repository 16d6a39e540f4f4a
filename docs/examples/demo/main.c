// Runs a compiled model on two images at once.

#include <stdio.h>
#include <strokes.h>

enum {
  BATCH = 2,
  SIDE = STROKES_IN_IMAGE_DIM2,
  CLASSES = STROKES_OUT_PROBABILITIES_DIM1
};

int main(void) {
  static const char *const directions[CLASSES] = {"horizontal", "vertical",
                                                  "falling", "rising"};
  float images[BATCH][SIDE][SIDE] = {0};
  for (int i = 0; i < SIDE; ++i) {
    images[0][i][2] = 1;
    images[1][SIDE - 1 - i][i] = 1;
  }

  onnxc_context *context = NULL;
  if (onnxc_create(strokes_model(), NULL, &context) != ONNXC_OK)
    return 1;
  float probabilities[BATCH][CLASSES] = {0};
  onnxc_status status =
      strokes_run(context, BATCH, &images[0][0][0], &probabilities[0][0]);
  if (status != ONNXC_OK)
    fprintf(stderr, "%s\n", onnxc_message(context));
  onnxc_destroy(context);

  for (int n = 0; status == ONNXC_OK && n < BATCH; ++n) {
    int best = 0;
    for (int i = 1; i < CLASSES; ++i)
      best = probabilities[n][i] > probabilities[n][best] ? i : best;
    printf("image %d: %s (%.2f)\n", n, directions[best],
           probabilities[n][best]);
  }
  return status != ONNXC_OK;
}
