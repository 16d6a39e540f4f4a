// Calls the function of a custom op.

#include "Containers.h"
#include "HeapObjects.h"
#include "Message.h"
#include "Routines.h"
#include "Strings.h"

typedef struct custom_output {
  const tensor *tensor; // NULL until the function has asked for it.
  onnxc_string *texts;  // Where the function writes strings.
} custom_output;

typedef struct custom_call {
  onnxc_call call; // First, so that the function's pointer leads here.
  const routine_call *routine;
  const tensor *results;
  const int64_t *boxed_types;
  custom_output *outputs;
} custom_call;

static void *provide_output(const onnxc_call *call, int32_t index, int32_t rank,
                            const int64_t *shape) {
  const custom_call *custom = (const custom_call *)call;
  onnxc_context *context = custom->routine->context;
  if (stopped(context))
    return NULL;
  if (index < 0 || index >= call->output_count || rank < 0 ||
      (rank > 0 && !shape)) {
    refuse(custom->routine,
           "its function asked for output %d of %d, or gave no shape",
           (int64_t)index, (int64_t)call->output_count);
    return NULL;
  }

  const tensor *result = &custom->results[index];
  if (custom->boxed_types[index]) {
    tensor *item = new_tensor(context, custom->boxed_types[index], rank, shape);
    set_item(result, 0, item);
    if (!item)
      return NULL;
    result = item;
  }
  bool fits = rank == result->rank;
  for (int32_t axis = 0; fits && axis < rank; ++axis)
    fits = shape[axis] == result->shape[axis];
  if (!fits) {
    refuse(custom->routine, "its function gave output %d the shape ",
           (int64_t)index);
    append_shape(context, rank, shape);
    append(context, ", and the model says ");
    append_shape(context, result->rank, result->shape);
    return NULL;
  }

  custom_output *output = &custom->outputs[index];
  output->tensor = result;
  if (result->type != ONNXC_STRING)
    return result->count > 0 ? result->data : (void *)output; // Never NULL.
  output->texts = heap_allocate(context, result->count * sizeof(onnxc_string));
  for (int64_t i = 0; output->texts && i < result->count; ++i)
    output->texts[i] = (onnxc_string){0};
  return output->texts;
}

static onnxc_value as_value(onnxc_context *context, const tensor *x) {
  void *data = x->data;
  if (x->type == ONNXC_STRING) {
    data = heap_allocate(context, x->count * sizeof(onnxc_string));
    if (data)
      texts_of(context, x->data, x->count, data);
  }
  return onnxc_input((onnxc_type)x->type, (int32_t)x->rank, x->shape, data);
}

// The compiler limits the counts, so that these arrays fit on the stack.
void onnxc_routine_custom(const routine_call *call) {
  onnxc_context *context = call->context;
  const tensor *names = call->tensors, *next = names + 1;
  int32_t input_count = (int32_t)call->parameters[0],
          output_count = (int32_t)call->parameters[1];
  const int64_t *is_given = call->parameters + 2;

  onnxc_value inputs[input_count + 1];
  for (int32_t i = 0; i < input_count; ++i)
    inputs[i] = is_given[i] ? as_value(context, next++)
                            : onnxc_container(ONNXC_OPTIONAL, 0, NULL);
  onnxc_attribute attributes[names->count + 1];
  for (int64_t i = 0; i < names->count; ++i)
    attributes[i] = (onnxc_attribute){
        text_of(context, ((const uint64_t *)names->data)[i]).data,
        as_value(context, next++)};
  custom_output outputs[output_count + 1];
  for (int32_t i = 0; i < output_count; ++i)
    outputs[i] = (custom_output){0};
  if (stopped(context))
    return;

  custom_call custom = {{sizeof(onnxc_call), call->node, input_count,
                         output_count, (int32_t)names->count, inputs,
                         attributes, provide_output},
                        call,
                        next,
                        is_given + input_count,
                        outputs};
  const char *failure = call->function(&custom.call);
  if (failure && !stopped(context))
    refuse(call, "%s", failure);
  for (int32_t i = 0; i < output_count && !stopped(context); ++i)
    if (!outputs[i].tensor)
      refuse(call, "its function did not give output %d", (int64_t)i);
    else if (outputs[i].texts)
      number_strings(context, outputs[i].texts, outputs[i].tensor->count,
                     outputs[i].tensor->data);
}
