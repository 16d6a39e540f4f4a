// What a context keeps between runs.
//
// A run writes only past the end of a cache, or to the second buffer of any
// other state. So a run that fails has changed nothing. One that succeeds
// commits: the state takes its new sizes, and each pair of buffers swaps.

#include "State.h"

#include "Memory.h"
#include "Message.h"
#include "Types.h"

static bool is_cache(int32_t i) {
  return onnxc_program.state.buffers[i].offsets[0] ==
         onnxc_program.state.buffers[i].offsets[1];
}

static void reset(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t i = 0; i < model->dim_count; ++i)
    context->state_dims[i] =
        onnxc_program.state.is_length[i] ? model->dims[i].min : -1;
  context->is_state_new = true;
  for (int32_t i = 0; i < model->state_count; ++i) {
    const onnxc_port *port = model->state[i];
    uint64_t bytes = type_bytes(port->type);
    for (int32_t axis = 0; axis < port->rank; ++axis) {
      const onnxc_dim *dim = &port->shape[axis];
      bool is_empty = dim->index >= 0 && context->state_dims[dim->index] == 0;
      bytes *= is_empty ? 0 : dim->max;
    }
    __builtin_memset(state_buffer(context, i), 0, bytes);
  }
}

bool open_state(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  if (model->state_count == 0)
    return true;
  context->state =
      allocate(&context->options, align_up(model->state_bytes | 1));
  if (!context->state)
    return fail(context, ONNXC_OUT_OF_RESOURCES,
                "cannot allocate a state of %d bytes", model->state_bytes);
  reset(context);
  return true;
}

static const int64_t *dims_after(const onnxc_context *context) {
  const int64_t *slot = &context->slots[ONNXC_SLOT_OUTPUT_SHAPES];
  for (int32_t i = 0; i < onnxc_program.model.output_count; ++i)
    if (onnxc_program.model.outputs[i]->rank > 0)
      slot += onnxc_program.model.outputs[i]->rank;
  return slot;
}

bool bind_state(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  if (model->state_count == 0)
    return true;
  const int64_t *after = dims_after(context);
  for (int32_t i = 0; i < model->dim_count; ++i) {
    const onnxc_dim *dim = &model->dims[i];
    if (after[i] > dim->max)
      return fail(context, ONNXC_STATE_FULL,
                  "the state is full: %s would be %d, and its capacity is %d",
                  dim->name, after[i], dim->max);
    if (after[i] < dim->min)
      return fail(context, ONNXC_INVALID_INPUT,
                  "the state's %s would be %d, and must be at least %d",
                  dim->name, after[i], dim->min);
  }
  void **port = &context->ports[model->input_count + model->output_count];
  for (int32_t i = 0; i < model->state_count; ++i) {
    *port++ = state_buffer(context, i);
    if (!is_cache(i))
      *port++ =
          context->state +
          onnxc_program.state.buffers[i].offsets[!context->current_buffer];
  }
  return true;
}

void commit_state(onnxc_context *context) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t i = 0; i < model->state_count; ++i)
    for (int32_t axis = 0; axis < model->state[i]->rank; ++axis) {
      int64_t index = model->state[i]->shape[axis].index;
      if (index >= 0)
        context->state_dims[index] = dims_after(context)[index];
    }
  context->current_buffer = !context->current_buffer;
  context->is_state_new = false;
}

int64_t state_length(const onnxc_context *context) {
  if (onnxc_program.model.state_count == 0)
    return -1;
  int64_t length = 0;
  for (int32_t i = 0; i < onnxc_program.model.dim_count; ++i)
    if (onnxc_program.state.is_length[i] && context->state_dims[i] > length)
      length = context->state_dims[i];
  return length;
}

static bool truncate_caches(onnxc_context *context, int64_t length) {
  const onnxc_model *model = &onnxc_program.model;
  int64_t now = state_length(context);
  if (length < 0 || length > now)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "a state of length %d cannot be cut back to %d", now, length);
  for (int32_t i = 0; i < model->state_count && length < now; ++i)
    if (!is_cache(i))
      return fail(context, ONNXC_UNSUPPORTED,
                  "each run replaces the state '%s', so it cannot be cut back",
                  model->state[i]->name);
  for (int32_t i = 0; i < model->dim_count; ++i)
    if (onnxc_program.state.is_length[i] &&
        context->state_dims[i] - (now - length) < model->dims[i].min)
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "the state's %s is too short to lose %d", model->dims[i].name,
                  now - length);
  for (int32_t i = 0; i < model->dim_count; ++i)
    context->state_dims[i] -= onnxc_program.state.is_length[i] * (now - length);
  return true;
}

onnxc_status rewind_state(onnxc_context *context, int64_t length) {
  forget_failure(context);
  if (onnxc_program.model.state_count == 0)
    return fail_for_no_state(context);
  if (length == 0)
    reset(context);
  return length == 0 || truncate_caches(context, length)
             ? ONNXC_OK
             : (onnxc_status)context->status;
}

onnxc_status fail_for_no_state(onnxc_context *context) {
  fail(context, ONNXC_INVALID_ARGUMENT,
       "the model was compiled without --state");
  return ONNXC_INVALID_ARGUMENT;
}
