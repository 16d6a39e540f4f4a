// Runs a model with no operating system, no C library and no heap.

#include <strokes.h>

enum { SIDE = STROKES_IN_IMAGE_DIM2, VERTICAL = 1 };

static _Alignas(STROKES_ARENA_ALIGNMENT) char arena[STROKES_ARENA_BYTES(1)];
static float image[SIDE][SIDE], probabilities[STROKES_OUT_PROBABILITIES_DIM1];

int main(void) {
  for (int row = 0; row < SIDE; ++row)
    image[row][2] = 1;

  static onnxc_options options = {.struct_size = sizeof options,
                                  .arena = arena,
                                  .arena_bytes = sizeof arena};
  onnxc_context *context = NULL;
  if (onnxc_create(strokes_model(), &options, &context) != ONNXC_OK ||
      strokes_run(context, 1, &image[0][0], probabilities) != ONNXC_OK)
    return 1;
  return probabilities[VERTICAL] > 0.9f ? 0 : 1;
}
