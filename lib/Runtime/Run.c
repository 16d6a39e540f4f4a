// One run: check the inputs, work out the sizes, find the memory, and go.

#include "Run.h"

#include "Budget.h"
#include "DerivedInputs.h"
#include "Dynamic.h"
#include "Launch.h"
#include "Message.h"
#include "Pieces.h"
#include "Shapes.h"
#include "Sizes.h"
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
    if (!inputs[i].data && !is_left_out(inputs, i) &&
        (is_tensor ? tensor_bytes(&inputs[i]) : inputs[i].count) > 0)
      return fail(context, ONNXC_INVALID_INPUT, "input '%s' has no data",
                  model->inputs[i]->name);
    context->batch.ports[i] = (void *)inputs[i].data;
  }

  if (!outputs)
    return fail(context, ONNXC_INVALID_ARGUMENT, "the outputs are NULL");
  describe_outputs(context, outputs);
  uint64_t derived = derived_bytes(context, inputs), held = derived;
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
  if (onnxc_program.piece_count > 0)
    fit_pieces(context, room_for_arena(context, held));
  if (!reserve(context, context->slots[ONNXC_SLOT_ARENA], held))
    return false;

  empty_heap(context);
  char *next = context->held_outputs.memory;
  derive_inputs(context, inputs, next);
  if (next)
    next += derived;
  for (int32_t i = 0; i < model->output_count; ++i) {
    void *memory = outputs[i].buffer ? outputs[i].buffer : next;
    if (next && !outputs[i].buffer && is_direct(&outputs[i]))
      next += align_up(tensor_bytes(&outputs[i]));
    outputs[i].data = context->batch.ports[model->input_count + i] = memory;
  }
  return true;
}

// Gives each part its own rows of the caller's buffers.
static bool divide_ports(onnxc_context *context, const onnxc_value *inputs) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t i = 0; i < model->input_count + model->output_count; ++i) {
    bool is_input = i < model->input_count;
    if (is_input && is_left_out(inputs, i))
      continue;
    int64_t bytes =
        evaluate(&onnxc_program.state.port_parts[i], context->batch.dims);
    if (bytes == ONNXC_INDIVISIBLE)
      return fail(context, ONNXC_UNSUPPORTED,
                  "the sequences differ, and %s '%s' does not have equal rows "
                  "for them in turn; run them one by one",
                  is_input ? "input" : "output",
                  is_input ? model->inputs[i]->name
                           : model->outputs[i - model->input_count]->name);
    for (int32_t k = 0; k < context->part_count; ++k)
      context->parts[k].ports[i] = (char *)context->batch.ports[i] + k * bytes;
  }
  return true;
}

static bool bind_states(onnxc_context *context, const onnxc_value *inputs) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t k = 0; model->state_count && k < count_parts(context); ++k) {
    const part *part = part_at(context, k);
    if (!bind_state(context, part))
      return false;
    for (int32_t i = 0; i < model->input_count; ++i)
      if (is_left_out(inputs, i) && model->input_roles[i] == ONNXC_FIRST_RUN &&
          length_of(part->first) == 0)
        return fail(context, ONNXC_INVALID_INPUT,
                    "the first run of a sequence needs the input '%s'",
                    model->inputs[i]->name);
  }
  return true;
}

onnxc_status finish_call(onnxc_context *context) {
  onnxc_status status = status_of(context);
  if (status == ONNXC_CANCELLED) {
    context->message[0] = 0;
    append(context, "the run was cancelled");
  }
  return status;
}

onnxc_status run_sequences(onnxc_context *context, selection rows,
                           const onnxc_value *inputs, onnxc_value *outputs) {
  const onnxc_model *model = &onnxc_program.model;
  if (bind_sizes(context, inputs, rows) && bind_states(context, inputs) &&
      bind_buffers(context, inputs, outputs) &&
      (model->sequence_count < 2 || context->part_count == 0 ||
       divide_ports(context, inputs)) &&
      check_weights_before_run(context)) {
    uint32_t saved = enter_float_mode(context);
    if (onnxc_program.gpu)
      onnxc_program.gpu->hooks->run(context);
    else
      run_steps(context, NULL);
    leave_float_mode(saved);
    check_weights_after_run(context);
  }
  onnxc_status status = finish_call(context);
  for (int32_t i = 0;
       model->state_count && status == ONNXC_OK && i < count_parts(context);
       ++i)
    commit_state(context, part_at(context, i),
                 count_new_tokens(part_at(context, i)));
  // To slide a window on a GPU may fail.
  return status == ONNXC_OK && status_of(context) == ONNXC_DEVICE_ERROR
             ? ONNXC_DEVICE_ERROR
             : status;
}

onnxc_status run(onnxc_context *context, const onnxc_value *inputs,
                 onnxc_value *outputs) {
  forget_failure(context);
  return run_sequences(context, selection_of(context), inputs, outputs);
}

onnxc_status measure(onnxc_context *context, const onnxc_value *inputs,
                     onnxc_value *outputs, uint64_t *arena_bytes) {
  forget_failure(context);
  if (bind_sizes(context, inputs, selection_of(context))) {
    fit_pieces(context, room_for_arena(context, 0));
    if (outputs)
      describe_outputs(context, outputs);
    if (arena_bytes)
      *arena_bytes = context->slots[ONNXC_SLOT_ARENA];
  }
  return finish_call(context);
}

onnxc_status memory_needed(onnxc_context *context, const onnxc_value *inputs,
                           uint64_t *bytes) {
  forget_failure(context);
  if (bind_sizes(context, inputs, selection_of(context))) {
    fit_pieces(context, 0);
    *bytes = context->fixed_bytes + context->slots[ONNXC_SLOT_ARENA] +
             derived_bytes(context, inputs);
  }
  return finish_call(context);
}
