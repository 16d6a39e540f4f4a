// One run: check the inputs, work out the sizes, find the memory, and go.

#include "Run.h"

#include "Budget.h"
#include "Dynamic.h"
#include "Launch.h"
#include "Message.h"
#include "State.h"
#include "Steps.h"
#include "Types.h"
#include "WeightsFile.h"

// The size steps have checked that no such product overflows.
static uint64_t tensor_bytes(const onnxc_value *tensor) {
  uint64_t bytes = type_bytes(tensor->type);
  for (int32_t axis = 0; axis < tensor->rank; ++axis)
    bytes *= tensor->shape[axis];
  return bytes;
}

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
static bool bind_count(onnxc_context *context, const onnxc_port *port,
                       int64_t symbol, size_t count) {
  const onnxc_dim *dim = port->shape;
  if (count < (size_t)dim->min || count > (size_t)dim->max)
    return fail(context, ONNXC_INVALID_INPUT,
                "input '%s' has %d items, expected from %d to %d", port->name,
                (int64_t)count, dim->min, dim->max);
  if (symbol >= 0)
    context->dims[symbol] = (int64_t)count;
  return true;
}

static bool can_be_on(int32_t device, const onnxc_port *port) {
  return device == ONNXC_CPU || (device == ONNXC_CUDA && onnxc_program.gpu &&
                                 port->kind == ONNXC_TENSOR &&
                                 port->type != ONNXC_STRING && port->rank >= 0);
}

// `symbols` has an entry for each axis of the port.
static bool bind_input(onnxc_context *context, const onnxc_port *port,
                       const int64_t *symbols, const onnxc_value *input) {
  if (input->kind != port->kind || !can_be_on(input->device, port))
    return fail(context, ONNXC_INVALID_INPUT,
                "input '%s' must be %s on the CPU", port->name,
                kind_name(port->kind));
  if (port->kind != ONNXC_TENSOR)
    return bind_count(context, port, symbols[0], input->count);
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
    int64_t *bound = &context->dims[symbols[axis]];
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
static void append_dims(onnxc_context *context, const onnxc_value *inputs) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t i = 0; i < model->dim_count; ++i)
    append(context, "%s %s = %d", i ? "," : ", with", model->dims[i].name,
           context->dims[i]);
  for (int32_t i = 0; i < model->input_count; ++i) {
    const onnxc_port *port = model->inputs[i];
    for (int32_t axis = 0; port->kind == ONNXC_TENSOR && axis < port->rank;
         ++axis) {
      const onnxc_dim *dim = &port->shape[axis];
      if (dim->index >= 0 && inputs[i].shape[axis] != context->dims[dim->index])
        append(context, ", and %s = %d in input '%s'", dim->name,
               inputs[i].shape[axis], port->name);
    }
  }
}

// Starts a call: binds the dimensions, and works out all sizes from them.
static bool bind_sizes(onnxc_context *context, const onnxc_value *inputs) {
  const onnxc_model *model = &onnxc_program.model;
  forget_failure(context);
  if (!inputs && model->input_count > 0)
    return fail(context, ONNXC_INVALID_ARGUMENT, "the inputs are NULL");
  for (int64_t i = 0; i < onnxc_program.input_symbol_count; ++i)
    context->dims[i] = model->state_count ? context->state_dims[i] : -1;
  const int64_t *symbols = onnxc_program.input_symbols;
  for (int32_t i = 0; i < model->input_count; ++i) {
    if (!bind_input(context, model->inputs[i], symbols, &inputs[i]))
      return false;
    if (model->inputs[i]->rank > 0)
      symbols += model->inputs[i]->rank;
  }

  compute_sizes(context);
  if (context->status == ONNXC_OK)
    return true;
  append_dims(context, inputs);
  return false;
}

static void describe_outputs(const onnxc_context *context,
                             onnxc_value *outputs) {
  const int64_t *shape = &context->slots[ONNXC_SLOT_OUTPUT_SHAPES];
  for (int32_t i = 0; i < onnxc_program.model.output_count; ++i) {
    const onnxc_port *port = onnxc_program.model.outputs[i];
    outputs[i].kind = port->kind;
    outputs[i].type = port->type;
    outputs[i].rank = port->rank;
    outputs[i].shape = shape;
    if (port->rank > 0)
      shape += port->rank;
  }
}

// Whether kernels write the output, rather than a routine at the run's end.
static bool is_direct(const onnxc_value *output) {
  bool is_sized = output->rank >= 0;
  for (int32_t axis = 0; axis < output->rank; ++axis)
    is_sized &= output->shape[axis] >= 0;
  return is_sized && output->kind == ONNXC_TENSOR &&
         output->type != ONNXC_STRING;
}

static bool bind_buffers(onnxc_context *context, const onnxc_value *inputs,
                         onnxc_value *outputs) {
  const onnxc_model *model = &onnxc_program.model;
  context->inputs = inputs;
  context->outputs = outputs;
  for (int32_t i = 0; i < model->input_count; ++i) {
    bool is_tensor = inputs[i].kind == ONNXC_TENSOR;
    if (!inputs[i].data &&
        (is_tensor ? tensor_bytes(&inputs[i]) : inputs[i].count) > 0)
      return fail(context, ONNXC_INVALID_INPUT, "input '%s' has no data",
                  model->inputs[i]->name);
    context->ports[i] = (void *)inputs[i].data;
  }

  if (!outputs)
    return fail(context, ONNXC_INVALID_ARGUMENT, "the outputs are NULL");
  describe_outputs(context, outputs);
  uint64_t held = 0;
  for (int32_t i = 0; i < model->output_count; ++i) {
    const char *name = model->outputs[i]->name;
    uint64_t bytes = is_direct(&outputs[i]) ? tensor_bytes(&outputs[i]) : 0;
    if (!can_be_on(outputs[i].device, model->outputs[i]) ||
        (outputs[i].device != ONNXC_CPU &&
         (!is_direct(&outputs[i]) || (!outputs[i].buffer && bytes > 0))))
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "output '%s' must be on the CPU", name);
    if (!outputs[i].buffer)
      held += align_up(bytes);
    else if (bytes > outputs[i].capacity)
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "output '%s' needs %d bytes, and its buffer has %d", name,
                  bytes, (int64_t)outputs[i].capacity);
  }
  for (int32_t i = 0; i < model->input_count; ++i)
    if (heap_contains(context, inputs[i].data) ||
        (held > 0 &&
         (uintptr_t)inputs[i].data - (uintptr_t)context->held_outputs.memory <
             context->held_outputs.bytes))
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "input '%s' is an output that the context holds, which this "
                  "run would overwrite",
                  model->inputs[i]->name);
  if (!reserve(context, context->slots[ONNXC_SLOT_ARENA], held))
    return false;

  empty_heap(context);
  char *next = context->held_outputs.memory;
  for (int32_t i = 0; i < model->output_count; ++i) {
    void *memory = outputs[i].buffer ? outputs[i].buffer : next;
    if (next && !outputs[i].buffer && is_direct(&outputs[i]))
      next += align_up(tensor_bytes(&outputs[i]));
    outputs[i].data = context->ports[model->input_count + i] = memory;
  }
  return true;
}

static onnxc_status finish(onnxc_context *context) {
  onnxc_status status = (onnxc_status)context->status;
  if (status == ONNXC_CANCELLED) {
    context->message[0] = 0;
    append(context, "the run was cancelled");
  }
  return status;
}

onnxc_status run(onnxc_context *context, const onnxc_value *inputs,
                 onnxc_value *outputs) {
  if (bind_sizes(context, inputs) && bind_state(context) &&
      bind_buffers(context, inputs, outputs) &&
      check_weights_before_run(context)) {
    uint32_t saved = enter_float_mode(context);
    if (onnxc_program.gpu)
      onnxc_program.gpu->hooks->run(context);
    else
      run_steps(context, NULL);
    leave_float_mode(saved);
    check_weights_after_run(context);
  }
  onnxc_status status = finish(context);
  if (status == ONNXC_OK)
    commit_state(context);
  return status;
}

onnxc_status measure(onnxc_context *context, const onnxc_value *inputs,
                     onnxc_value *outputs, uint64_t *arena_bytes) {
  if (bind_sizes(context, inputs)) {
    if (outputs)
      describe_outputs(context, outputs);
    if (arena_bytes)
      *arena_bytes = context->slots[ONNXC_SLOT_ARENA];
  }
  return finish(context);
}

onnxc_status memory_needed(onnxc_context *context, const onnxc_value *inputs,
                           uint64_t *bytes) {
  if (bind_sizes(context, inputs))
    *bytes = context->fixed_bytes + context->slots[ONNXC_SLOT_ARENA];
  return finish(context);
}
