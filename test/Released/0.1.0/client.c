// A program as it was written against this release. It must never change.

#include <onnxc/runtime.h>

#include <string.h>

const onnxc_model *model_model(void);

static int describes_itself(const onnxc_model *model) {
  const onnxc_port *x = model->inputs[0], *places = model->outputs[1];
  return model->abi_version >= 1 && strcmp(model->name, "model") == 0 &&
         model->input_count == 1 && model->output_count == 2 &&
         strcmp(x->name, "x") == 0 && x->type == ONNXC_FLOAT &&
         x->shape[1].max == 8 && strcmp(places->shape[1].name, "?") == 0 &&
         model->state_count == 1 && model->state[0]->shape[0].max == 4 &&
         model->launches[0]->device == ONNXC_CPU && !model->gpu &&
         strcmp(model->weights_file, "model.weights") == 0;
}

static void count_event(void *count, const onnxc_event *event) {
  *(int *)count += event->end >= event->start;
}

// Returns the line of the first thing that is wrong, or zero.
static int use(onnxc_context *context) {
  const int64_t shape[] = {1, 8};
  const float x[] = {1, 0, 2, 0, 0, 0, 0, 3};
  float y[4] = {0};
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, x);
  onnxc_value outputs[] = {onnxc_output(y, sizeof y), onnxc_output(NULL, 0)};
  uint64_t arena = 0, needed = 0;
  if (onnxc_measure(context, &input, outputs, &arena) ||
      onnxc_memory_needed(context, &input, &needed) || needed <= arena)
    return __LINE__;

  int events = 0;
  onnxc_trace(context, count_event, &events);
  if (onnxc_run(context, &input, outputs) || y[0] != -7 || events == 0 ||
      outputs[1].shape[1] != 3 || ((const int64_t *)outputs[1].data)[5] != 7)
    return __LINE__;
  onnxc_trace(context, NULL, NULL);

  char saved[256];
  size_t bytes = 0;
  if (onnxc_save_state(context, saved, sizeof saved, &bytes) ||
      onnxc_rewind(context, 0) || onnxc_restore_state(context, saved, bytes) ||
      onnxc_run(context, &input, outputs) || y[0] != -14 ||
      onnxc_state_length(context) != 2)
    return __LINE__;

  input.type = ONNXC_INT32;
  if (onnxc_run(context, &input, outputs) != ONNXC_INVALID_INPUT ||
      !strstr(onnxc_message(context), "'x'") ||
      strcmp(onnxc_cpu(context), "x86-64-v2") != 0)
    return __LINE__;
  return 0;
}

int main(void) {
  onnxc_options options = onnxc_default_options();
  onnxc_context *context = NULL;
  if (!describes_itself(model_model()) ||
      onnxc_create_pool(model_model(), 2, &options.executor) ||
      onnxc_create(model_model(), &options, &context))
    return __LINE__;
  int line = use(context);
  onnxc_destroy(context);
  onnxc_destroy_pool(model_model(), options.executor);
  return line;
}
