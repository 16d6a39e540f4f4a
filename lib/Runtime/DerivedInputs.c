#include "DerivedInputs.h"

#include "Message.h"
#include "StateTensors.h"
#include "Types.h"

static const onnxc_model *const model = &onnxc_program.model;

int64_t count_new_tokens(const part *part) {
  int32_t tokens = onnxc_program.state.tokens;
  return tokens < 0 ? 0 : size_in(part->dims, &model->inputs[tokens]->shape[1]);
}

bool bind_derived_shape(onnxc_context *context, const part *part, int32_t i) {
  const onnxc_port *port = model->inputs[i];
  const onnxc_derivation *rule = &onnxc_program.state.derivations[i];
  for (int32_t axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim *dim = &port->shape[axis];
    if (dim->index < 0 || part->dims[dim->index] >= 0)
      continue;
    if (axis < port->rank - 1 || (!rule->spans_context && !rule->per_index))
      return fail(context, ONNXC_INVALID_INPUT,
                  "input '%s' cannot be left out, since nothing else gives its "
                  "dimension %s",
                  port->name, dim->name);
    int64_t size =
        count_new_tokens(part) + rule->spans_context * part->first->position;
    if (size < dim->min || size > dim->max)
      return fail(context,
                  rule->spans_context && size > dim->max ? ONNXC_STATE_FULL
                                                         : ONNXC_INVALID_INPUT,
                  "input '%s' would have a length of %d, and %s is from %d to "
                  "%d",
                  port->name, size, dim->name, dim->min, dim->max);
    part->dims[dim->index] = size;
  }
  return true;
}

static bool is_derived(const onnxc_value *inputs, int32_t i) {
  return is_left_out(inputs, i) && model->input_roles[i] == ONNXC_DERIVED;
}

// For one sequence.
static uint64_t capacity_for(const part *part, int32_t i) {
  const onnxc_port *port = model->inputs[i];
  uint64_t bytes = type_bytes(port->type);
  for (int32_t axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim *dim = &port->shape[axis];
    if (dim->index < 0 || dim->index != onnxc_program.state.batch)
      bytes *= dim->max < INT32_MAX ? dim->max : size_in(part->dims, dim);
  }
  return align_up(bytes | 1);
}

uint64_t derived_bytes(const onnxc_context *context,
                       const onnxc_value *inputs) {
  uint64_t most = 0;
  for (int32_t k = 0; model->state_count && k < count_parts(context); ++k) {
    uint64_t bytes = 0;
    for (int32_t i = 0; i < model->input_count; ++i)
      if (is_derived(inputs, i))
        bytes += capacity_for(part_at(context, k), i);
    most = bytes > most ? bytes : most;
  }
  return most * model->sequence_count;
}

// A mask of fixed length has zeros after the tokens so far.
static void derive(const part *part, int32_t i, void *memory) {
  const onnxc_port *port = model->inputs[i];
  const onnxc_derivation *rule = &onnxc_program.state.derivations[i];
  int64_t past = part->first->position, added = count_new_tokens(part),
          first =
              rule->constant + rule->per_past * past + rule->per_new * added;
  int64_t rows = 1, columns = 1;
  for (int32_t axis = 0; axis < port->rank; ++axis) {
    rows *= columns;
    columns = size_in(part->dims, &port->shape[axis]);
  }
  for (int64_t row = 0, at = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column, ++at) {
      int64_t value = rule->spans_context && column >= past + added
                          ? 0
                          : first + rule->per_index * column;
      if (port->type == ONNXC_INT64)
        ((int64_t *)memory)[at] = value;
      else if (port->type == ONNXC_INT32)
        ((int32_t *)memory)[at] = (int32_t)value;
      else
        ((bool *)memory)[at] = value != 0;
    }
}

void derive_inputs(const onnxc_context *context, const onnxc_value *inputs,
                   char *memory) {
  for (int32_t k = 0; model->state_count && k < count_parts(context); ++k) {
    const part *part = part_at(context, k);
    for (int32_t i = 0; i < model->input_count; ++i)
      if (is_derived(inputs, i)) {
        derive(part, i, part->ports[i] = memory);
        memory += part->count * capacity_for(part, i);
      }
  }
}
