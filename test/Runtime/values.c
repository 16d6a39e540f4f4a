// What a C program sees of strings, containers, sizes that depend on data, and
// custom ops. It is linked with values.onnxtxt.

#include "values.h"
#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

onnxc_custom_op shout;

const char *shout(const onnxc_call *call) {
  static char texts[2][32];
  CHECK(call->input_count == 2 && call->inputs[1].kind == ONNXC_OPTIONAL);
  CHECK(strcmp(call->attributes[0].name, "mark") == 0);
  const onnxc_string *mark = call->attributes[0].value.data,
                     *words = call->inputs[0].data;
  if (words[0].length == 0)
    return "there is nothing to shout";
  onnxc_string *loud = call->output(call, 0, 1, call->inputs[0].shape);
  for (int i = 0; loud && i < 2; ++i)
    loud[i] =
        (onnxc_string){texts[i], snprintf(texts[i], sizeof texts[i], "%s%s",
                                          words[i].data, mark->data)};
  return NULL;
}

static const float x[] = {0, 5, 0, 7}, item[] = {1, 2};
static const int64_t two = 2, four = 4;
static const onnxc_string words[] = {{"hello, and more", 5}, {"you", 3}};

static int allocations;

static void *allocate(void *user, size_t bytes, size_t alignment) {
  ++*(int *)user;
  ++allocations;
  return aligned_alloc(alignment,
                       (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory) {
  --*(int *)user;
  free(memory);
}

static void test_the_typed_call(onnxc_context *context) {
  onnxc_value list = onnxc_input(ONNXC_FLOAT, 1, &two, item);
  onnxc_value places = onnxc_output(NULL, 0), longer = onnxc_output(NULL, 0);
  onnxc_string loud[2];
  float random[2];
  CHECK(values_run(context, 4, 1, x, words, &list, &places, loud, &longer,
                   random) == ONNXC_OK);
  CHECK(places.rank == 2 && places.shape[1] == 2 &&
        ((const int64_t *)places.data)[1] == 3);
  CHECK(loud[0].length == 6 && strcmp(loud[0].data, "hello!") == 0);
  const onnxc_value *items = longer.data;
  CHECK(longer.kind == ONNXC_SEQUENCE && longer.count == 2);
  CHECK(items[1].shape[0] == 4 && ((const float *)items[1].data)[3] == 7);

  CHECK(values_run(context, 4, 2, x, words, items, &places, loud, &longer,
                   random) == ONNXC_INVALID_ARGUMENT);
  CHECK(strstr(onnxc_message(context), "is an output that the context holds"));
}

static void test_buffers_and_bad_values(onnxc_context *context) {
  onnxc_value list = onnxc_input(ONNXC_FLOAT, 1, &two, item);
  onnxc_value inputs[] = {onnxc_input(ONNXC_FLOAT, 1, &four, x),
                          onnxc_input(ONNXC_STRING, 1, &two, words),
                          onnxc_container(ONNXC_SEQUENCE, 1, &list)};
  int64_t places[2];
  onnxc_value outputs[] = {onnxc_output(places, sizeof places),
                           onnxc_output(NULL, 0), onnxc_output(NULL, 0),
                           onnxc_output(NULL, 0)};
  CHECK(onnxc_measure(context, inputs, outputs, NULL) == ONNXC_OK);
  CHECK(outputs[0].shape[0] == 1 && outputs[0].shape[1] == -1);
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_OK && places[0] == 1);
  int before = allocations;
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_OK &&
        allocations == before);

  outputs[0].capacity = 8;
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_INVALID_ARGUMENT);
  CHECK(strstr(onnxc_message(context), "'places' needs 16 bytes"));
  outputs[0].capacity = sizeof places;

  list.type = ONNXC_INT32;
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_INVALID_INPUT);
  CHECK(strstr(onnxc_message(context),
               "item 0 in input 'list' must be a tensor of float"));
  list = onnxc_input(ONNXC_FLOAT, 1, &two, NULL);
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_INVALID_INPUT);
  inputs[2].count = 0;

  const onnxc_string silence[2] = {{NULL, 0}, {NULL, 0}};
  inputs[1].data = silence;
  CHECK(onnxc_run(context, inputs, outputs) == ONNXC_INVALID_INPUT);
  CHECK(strcmp(onnxc_message(context),
               "node 'shout': there is nothing to shout") == 0);
}

int main(void) {
  const onnxc_port *list = values_model()->inputs[2];
  CHECK(list->kind == ONNXC_SEQUENCE && list->item->type == ONNXC_FLOAT &&
        list->item->rank == 1);

  int live = 0;
  onnxc_allocator allocator = {allocate, release, &live};
  onnxc_options options = onnxc_default_options();
  options.allocator = &allocator;
  onnxc_context *context = NULL;
  CHECK(onnxc_create(values_model(), &options, &context) == ONNXC_OK);
  test_the_typed_call(context);
  test_buffers_and_bad_values(context);
  onnxc_destroy(context);
  CHECK(live == 0);
  return 0;
}
