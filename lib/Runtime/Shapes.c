#include "Shapes.h"

#include "DerivedInputs.h"
#include "Message.h"
#include "Sizes.h"
#include "State.h"
#include "Steps.h"
#include "Types.h"

static const onnxc_model *const model = &onnxc_program.model;

// Fails with "input 'x' has shape [2, 5], expected [batch, 4]".
static bool reject_shape(onnxc_context *context, const onnxc_port *port,
                         const onnxc_value *input) {
  fail(context, ONNXC_INVALID_INPUT, "input '%s' has shape ", port->name);
  append_shape(context, input->rank, input->shape);
  append(context, ", expected [");
  for (int32_t axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim *dim = &port->shape[axis];
    append(context, axis ? ", " : "");
    if (dim->name)
      append(context, "%s", dim->name);
    else
      append(context, "%d", dim->min);
  }
  append(context, "]");
  return false;
}

// The items of a container are checked as the run receives them.
static bool bind_count(onnxc_context *context, int64_t *dims,
                       const onnxc_port *port, int64_t symbol, size_t count) {
  const onnxc_dim *dim = port->shape;
  if (count < (size_t)dim->min || count > (size_t)dim->max)
    return fail(context, ONNXC_INVALID_INPUT,
                "input '%s' has %d items, expected from %d to %d", port->name,
                (int64_t)count, dim->min, dim->max);
  if (symbol >= 0)
    dims[symbol] = (int64_t)count;
  return true;
}

bool can_be_on(int32_t device, const onnxc_port *port) {
  return device == ONNXC_CPU || (device == ONNXC_CUDA && onnxc_program.gpu &&
                                 port->kind == ONNXC_TENSOR &&
                                 port->type != ONNXC_STRING && port->rank >= 0);
}

// `symbols` has an entry for each axis of the port.
static bool bind_input(onnxc_context *context, int64_t *dims,
                       const onnxc_port *port, const int64_t *symbols,
                       const onnxc_value *input) {
  if (input->kind != port->kind || !can_be_on(input->device, port))
    return fail(context, ONNXC_INVALID_INPUT,
                "input '%s' must be %s on the CPU", port->name,
                kind_name(port->kind));
  if (port->kind != ONNXC_TENSOR)
    return bind_count(context, dims, port, symbols[0], input->count);
  if (input->type != port->type)
    return fail(context, ONNXC_INVALID_INPUT, "input '%s' is %s, expected %s",
                port->name, type_name(input->type), type_name(port->type));
  if (input->rank > 0 && !input->shape)
    return fail(context, ONNXC_INVALID_INPUT, "input '%s' has no shape",
                port->name);
  if (port->rank >= 0 && input->rank != port->rank)
    return reject_shape(context, port, input);

  for (int32_t axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim *dim = &port->shape[axis];
    int64_t size = input->shape[axis];
    if (size < dim->min || size > dim->max) {
      reject_shape(context, port, input);
      if (dim->name)
        append(context, " with %s from %d to %d", dim->name, dim->min,
               dim->max);
      return false;
    }
    if (symbols[axis] < 0)
      continue;
    int64_t *bound = &dims[symbols[axis]];
    if (*bound >= 0 && *bound != size) {
      reject_shape(context, port, input);
      append(context, " with %s = %d as given before", dim->name, *bound);
      return false;
    }
    *bound = size;
  }
  return true;
}

// Adds the size of each dimension to a message, and then those of the same name
// that differ from it.
static void append_dims(onnxc_context *context, const int64_t *dims,
                        const onnxc_value *inputs) {
  for (int32_t i = 0; i < model->dim_count; ++i)
    append(context, "%s %s = %d", i ? "," : ", with", model->dims[i].name,
           dims[i]);
  for (int32_t i = 0; i < model->input_count; ++i) {
    const onnxc_port *port = model->inputs[i];
    // With a state, a name is always one dimension.
    bool may_differ = port->kind == ONNXC_TENSOR && model->state_count == 0;
    for (int32_t axis = 0; may_differ && axis < port->rank; ++axis) {
      const onnxc_dim *dim = &port->shape[axis];
      if (dim->index >= 0 && inputs[i].shape[axis] != dims[dim->index])
        append(context, ", and %s = %d in input '%s'", dim->name,
               inputs[i].shape[axis], port->name);
    }
  }
}

// `rows` is the size that the inputs' batch must have, or zero for any.
static bool bind_part(onnxc_context *context, const part *part,
                      const onnxc_value *inputs, int64_t rows) {
  int64_t *dims = part->dims, batch = onnxc_program.state.batch;
  for (int64_t i = 0; i < onnxc_program.input_symbol_count; ++i)
    dims[i] = model->state_count ? part->first->dims[i] : -1;
  if (batch >= 0 && rows > 0)
    dims[batch] = rows;
  const int64_t *symbols = onnxc_program.input_symbols;
  for (int32_t i = 0; i < model->input_count; ++i) {
    bool has_shape =
        !is_left_out(inputs, i) ||
        (model->input_roles[i] == ONNXC_FIRST_RUN && inputs[i].shape);
    if (has_shape &&
        !bind_input(context, dims, model->inputs[i], symbols, &inputs[i]))
      return false;
    if (model->inputs[i]->rank > 0)
      symbols += model->inputs[i]->rank;
  }
  if (batch >= 0 && part != &context->batch)
    dims[batch] = part->count;
  for (int32_t i = 0; i < model->input_count; ++i)
    if (is_left_out(inputs, i) && !bind_derived_shape(context, part, i))
      return false;

  compute_sizes(context, part);
  if (!stopped(context))
    return true;
  append_dims(context, dims, inputs);
  return false;
}

// Sequences that are alike, and lie next to each other, are a batch as the
// model itself knows one.
static bool divide_batch(onnxc_context *context, const onnxc_value *inputs,
                         selection rows) {
  int64_t batch = onnxc_program.state.batch;
  int64_t count = context->batch.count =
      batch < 0 ? 1 : context->batch.dims[batch];
  bool are_one = true;
  for (int32_t i = 1; i < rows.count; ++i)
    are_one &= rows.items[i] == rows.items[0] + i &&
               are_alike(rows.items[0], rows.items[i]);
  for (int32_t i = 0; i < rows.count && !are_one; ++i) {
    part *each = &context->parts[context->part_count++];
    each->first = rows.items[i];
    each->count = 1;
    if (!bind_part(context, each, inputs, count))
      return false;
  }
  return true;
}

bool bind_sizes(onnxc_context *context, const onnxc_value *inputs,
                selection rows) {
  if (!inputs && model->input_count > 0)
    return fail(context, ONNXC_INVALID_ARGUMENT, "the inputs are NULL");
  context->part_count = 0;
  context->batch.first = rows.count > 0 ? rows.items[0] : context->sequences;
  if (!bind_part(context, &context->batch, inputs, rows.count) ||
      (model->state_count > 0 && !divide_batch(context, inputs, rows)))
    return false;
  fill_slots(context);
  return true;
}
