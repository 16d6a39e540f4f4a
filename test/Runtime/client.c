// Uses two models from one C program, through all of the C interface.
// test/Models/test_artifacts.py builds it with the two models in this folder.

#include "check.h"
#include "doubler.h"
#include "sums.h"

#include <string.h>
#include <xmmintrin.h>

enum { ROWS = 700, WIDTH = SUMS_IN_X_DIM1 };
static float x[ROWS * WIDTH];

static onnxc_context *create(const onnxc_options *options) {
  onnxc_context *context = NULL;
  CHECK(onnxc_create(sums_model(), options, &context) == ONNXC_OK);
  return context;
}

// Runs sums with an output that the context holds, and checks it.
static onnxc_status run_sums(onnxc_context *context, int64_t rows) {
  const int64_t shape[] = {rows, WIDTH};
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, x);
  onnxc_value output = onnxc_output(NULL, 0);
  onnxc_status status = onnxc_run(context, &input, &output);
  if (status == ONNXC_OK) {
    CHECK(output.rank == 2 && output.shape[0] == rows);
    for (int64_t i = 0; i < rows * WIDTH; ++i)
      CHECK(((const float *)output.data)[i] == WIDTH * WIDTH * x[i]);
  }
  return status;
}

static void two_models_share_a_pool_and_an_arena(void) {
  static _Alignas(SUMS_ARENA_ALIGNMENT) char arena[1 << 18];
  CHECK(DOUBLER_ARENA_BYTES(3) <= sizeof arena);
  onnxc_options options = onnxc_default_options();
  CHECK(onnxc_create_pool(doubler_model(), 3, &options.executor) == ONNXC_OK);
  options.arena = arena;
  options.arena_bytes = sizeof arena;

  onnxc_context *sums = create(&options), *doubler = NULL;
  CHECK(onnxc_create(doubler_model(), &options, &doubler) == ONNXC_OK);
  int32_t in[DOUBLER_IN_X_ELEMENTS] = {1, -2, 30},
          out[DOUBLER_OUT_Y_ELEMENTS] = {0};
  CHECK(run_sums(sums, ROWS) == ONNXC_OK);
  CHECK(doubler_run(doubler, in, out) == ONNXC_OK);
  CHECK(out[0] == 2 && out[1] == -4 && out[2] == 60);
  onnxc_destroy(sums);
  onnxc_destroy(doubler);
  onnxc_destroy_pool(doubler_model(), options.executor);
}

static void a_small_arena_refuses_only_large_inputs(void) {
  static _Alignas(SUMS_ARENA_ALIGNMENT) char arena[20000];
  onnxc_options options = onnxc_default_options();
  options.arena = arena;
  options.arena_bytes = sizeof arena;
  onnxc_context *context = create(&options);
  CHECK(run_sums(context, 100) == ONNXC_OVER_BUDGET);
  CHECK(strstr(onnxc_message(context), "and was given 20000"));
  CHECK(run_sums(context, 4) == ONNXC_OK && !*onnxc_message(context));

  const int64_t shape[] = {100, WIDTH};
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, NULL);
  uint64_t bytes = 0;
  CHECK(onnxc_measure(context, &input, NULL, &bytes) == ONNXC_OK &&
        bytes >= sizeof(float) * 100 * WIDTH);
  onnxc_destroy(context);
}

static void wrong_buffers_are_named(void) {
  onnxc_context *context = create(NULL);
  const int64_t shape[] = {2, WIDTH};
  float small[WIDTH];
  onnxc_value input = onnxc_input(ONNXC_INT8, 2, shape, x);
  onnxc_value output = onnxc_output(small, sizeof small);
  CHECK(onnxc_run(context, &input, &output) == ONNXC_INVALID_INPUT);
  CHECK(!strcmp(onnxc_message(context), "input 'x' is int8, expected float"));
  input.type = ONNXC_FLOAT;
  CHECK(onnxc_run(context, &input, &output) == ONNXC_INVALID_ARGUMENT);
  CHECK(strstr(onnxc_message(context), "output 'y' needs 512 bytes"));

  output = onnxc_output(NULL, 0);
  CHECK(onnxc_run(context, &input, &output) == ONNXC_OK);
  input.data = output.data;
  CHECK(onnxc_run(context, &input, &output) == ONNXC_INVALID_ARGUMENT);
  onnxc_destroy(context);
}

static void options_may_be_shorter_or_longer(void) {
  char message[20];
  struct {
    onnxc_options known;
    int64_t newer;
  } options = {onnxc_default_options(), 0};
  options.known.message = message;
  options.known.message_capacity = sizeof message;
  options.known.struct_size = sizeof options;
  onnxc_destroy(create(&options.known));

  onnxc_context *context = NULL;
  options.newer = 1;
  CHECK(onnxc_create(sums_model(), &options.known, &context) ==
        ONNXC_UNSUPPORTED);
  CHECK(!context && !strcmp(message, "an option is set th"));

  options.known.memory_budget = 1;
  options.known.struct_size = offsetof(onnxc_options, memory_budget);
  onnxc_destroy(create(&options.known));
}

static void cancel_then_work(onnxc_executor *self, void (*job)(void *, int32_t),
                             void *argument, int32_t count) {
  if (self->user)
    onnxc_cancel(self->user);
  while (count-- > 0)
    job(argument, count);
}

static void a_cancelled_run_leaves_the_context_usable(void) {
  onnxc_executor executor = {cancel_then_work, 4, NULL};
  onnxc_options options = onnxc_default_options();
  options.executor = &executor;
  onnxc_context *context = executor.user = create(&options);
  CHECK(run_sums(context, ROWS) == ONNXC_CANCELLED);
  executor.user = NULL;
  CHECK(run_sums(context, ROWS) == ONNXC_OK);
  onnxc_destroy(context);
}

static void denormals_are_zero_only_in_a_run_that_asks(void) {
  float tiny[WIDTH] = {1e-42F}, y[WIDTH] = {0};
  onnxc_options options = onnxc_default_options();
  for (; options.flush_denormals <= 1; ++options.flush_denormals) {
    onnxc_context *context = create(&options);
    unsigned mode = _mm_getcsr();
    CHECK(sums_run(context, 1, tiny, y) == ONNXC_OK && _mm_getcsr() == mode);
    CHECK((y[0] == 0) == options.flush_denormals);
    onnxc_destroy(context);
  }
  onnxc_context *context = NULL;
  options.keep_denormals = 1;
  CHECK(onnxc_create(sums_model(), &options, &context) ==
        ONNXC_INVALID_ARGUMENT);
}

int main(void) {
  for (int row = 0; row < ROWS; ++row)
    for (int column = 0; column < WIDTH; ++column)
      x[row * WIDTH + column] = (float)row;
  CHECK(sums_model()->struct_size == sizeof(onnxc_model));
  CHECK(sums_model()->weights_bytes == SUMS_WEIGHTS_BYTES);
  CHECK(sums_model()->arena_alignment == SUMS_ARENA_ALIGNMENT);

  two_models_share_a_pool_and_an_arena();
  a_small_arena_refuses_only_large_inputs();
  wrong_buffers_are_named();
  options_may_be_shorter_or_longer();
  a_cancelled_run_leaves_the_context_usable();
  denormals_are_zero_only_in_a_run_that_asks();
  return 0;
}
