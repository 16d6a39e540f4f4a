/* The custom op acme.Repeat: each element of a vector, `times` times over. */

#include <onnxc/runtime.h>
#include <string.h>

onnxc_custom_op acme_repeat;

const char *acme_repeat(const onnxc_call *call) {
  if (call->input_count != 1 || call->inputs[0].type != ONNXC_FLOAT ||
      call->inputs[0].rank != 1)
    return "Repeat takes one vector of floats";
  int64_t times = 2;
  for (int32_t i = 0; i < call->attribute_count; ++i)
    if (strcmp(call->attributes[i].name, "times") == 0)
      times = *(const int64_t *)call->attributes[i].value.data;

  const float *x = call->inputs[0].data;
  int64_t length = call->inputs[0].shape[0] * times;
  float *y = call->output(call, 0, 1, &length);
  for (int64_t i = 0; y && i < length; ++i)
    y[i] = x[i / times];
  return NULL;
}
