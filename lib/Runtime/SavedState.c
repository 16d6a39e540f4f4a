// A state as bytes, in a form that does not depend on how it was compiled.
//
// Numbers are little-endian i64. After the magic come the version, a hash of
// the model, a hash of the tensors' names, and the count of tensors, which is
// zero for a new state. Each tensor is its type, its rank, its shape and its
// elements in row-major order. Version 1 lacks the two hashes.

#include "SavedState.h"

#include "Message.h"
#include "State.h"
#include "Strings.h"
#include "Types.h"

enum { VERSION = 2 };
static const char magic[8] = {'o', 'n', 'n', 'x', 'c', 's', 't', 'a'};

// With no data it only counts.
typedef struct cursor {
  char *data;
  uint64_t position, end;
  bool writes;
} cursor;

static void exchange(cursor *at, void *memory, uint64_t bytes) {
  if (at->data && at->position + bytes <= at->end)
    at->writes ? copy_bytes(at->data + at->position, memory, bytes)
               : copy_bytes(memory, at->data + at->position, bytes);
  at->position += bytes;
}

// Writes this number, or else reads one. Past the end that is -1.
static int64_t exchange_number(cursor *at, int64_t number) {
  number = at->writes ? number : -1;
  exchange(at, &number, sizeof number);
  return number;
}

// The part of a tensor from `axis` on.
static void exchange_elements(cursor *at, const onnxc_port *port,
                              const int64_t *dims, int32_t axis, char *buffer) {
  uint64_t stride = type_bytes(port->type);
  bool is_dense = true;
  for (int32_t inner = axis + 1; inner < port->rank; ++inner) {
    stride *= port->shape[inner].max;
    is_dense &= size_in(dims, &port->shape[inner]) == port->shape[inner].max;
  }
  int64_t count = axis < port->rank ? size_in(dims, &port->shape[axis]) : 1;
  if (is_dense)
    exchange(at, buffer, count * stride);
  for (int64_t i = 0; i < count && !is_dense; ++i)
    exchange_elements(at, port, dims, axis + 1, buffer + i * stride);
}

// One model can be compiled to keep different tensors of equal shapes.
static int64_t hash_of_names(void) {
  uint64_t hash = 0;
  for (int32_t i = 0; i < onnxc_program.model.state_count; ++i)
    for (const char *at = onnxc_program.model.state[i]->name;; ++at) {
      hash = hash_byte(hash, *at);
      if (!*at)
        break;
    }
  return (int64_t)hash;
}

static void write_state(const onnxc_context *context, cursor *at) {
  int32_t count = context->is_state_new ? 0 : onnxc_program.model.state_count;
  exchange(at, (void *)magic, sizeof magic);
  exchange_number(at, VERSION);
  exchange_number(at, (int64_t)onnxc_program.state.model_identity);
  exchange_number(at, hash_of_names());
  exchange_number(at, count);
  for (int32_t i = 0; i < count; ++i) {
    const onnxc_port *port = onnxc_program.model.state[i];
    exchange_number(at, port->type);
    exchange_number(at, port->rank);
    for (int32_t axis = 0; axis < port->rank; ++axis)
      exchange_number(at, size_in(context->state_dims, &port->shape[axis]));
    exchange_elements(at, port, context->state_dims, 0,
                      state_buffer(context, i));
  }
}

onnxc_status save_state(onnxc_context *context, void *buffer, size_t capacity,
                        size_t *bytes) {
  forget_failure(context);
  if (onnxc_program.model.state_count == 0)
    return fail_for_no_state(context);
  cursor at = {buffer, 0, capacity, true};
  write_state(context, &at);
  if (bytes)
    *bytes = at.position;
  if (!buffer || at.position <= capacity)
    return ONNXC_OK;
  fail(context, ONNXC_INVALID_ARGUMENT,
       "the state needs %d bytes, and its buffer has %d", at.position,
       (int64_t)capacity);
  return ONNXC_INVALID_ARGUMENT;
}

static bool is_cut_off(onnxc_context *context, const cursor *at) {
  return at->position > at->end &&
         !fail(context, ONNXC_INVALID_INPUT, "the saved state is cut off");
}

// Binds the context's dimensions to those of a saved tensor.
static bool read_shape(onnxc_context *context, cursor *at,
                       const onnxc_port *port) {
  int64_t type = exchange_number(at, 0), rank = exchange_number(at, 0);
  if (is_cut_off(context, at))
    return false;
  if (type != port->type || rank != port->rank)
    return fail(context, ONNXC_INVALID_INPUT,
                "the saved '%s' is %s of rank %d, expected %s of rank %d",
                port->name, type_name(type), rank, type_name(port->type),
                (int64_t)port->rank);
  for (int32_t axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim *dim = &port->shape[axis];
    int64_t size = exchange_number(at, 0), own = -1,
            *bound = dim->index < 0 ? &own : &context->dims[dim->index];
    if (is_cut_off(context, at))
      return false;
    if (size < dim->min || size > dim->max || (*bound >= 0 && *bound != size))
      return fail(context,
                  dim->name && size > dim->max ? ONNXC_STATE_FULL
                                               : ONNXC_INVALID_INPUT,
                  "the saved '%s' has a dimension of %d, which does not fit "
                  "one from %d to %d",
                  port->name, size, dim->min, dim->max);
    *bound = size;
  }
  return true;
}

// Without `copies` it only checks.
static bool read_tensors(onnxc_context *context, cursor at, bool copies) {
  const onnxc_model *model = &onnxc_program.model;
  for (int32_t i = 0; i < model->dim_count; ++i)
    context->dims[i] = -1;
  for (int32_t i = 0; i < model->state_count; ++i) {
    if (!read_shape(context, &at, model->state[i]))
      return false;
    cursor elements = {copies ? at.data : NULL, at.position, at.end, false};
    exchange_elements(&elements, model->state[i], context->dims, 0,
                      state_buffer(context, i));
    at.position = elements.position;
  }
  return !is_cut_off(context, &at) &&
         (at.position == at.end ||
          fail(context, ONNXC_INVALID_INPUT,
               "the saved state has %d bytes too many", at.end - at.position));
}

static bool check_origin(onnxc_context *context, cursor *at) {
  int64_t identity = exchange_number(at, 0), names = exchange_number(at, 0);
  if (is_cut_off(context, at))
    return false;
  if (identity != (int64_t)onnxc_program.state.model_identity)
    return fail(context, ONNXC_INVALID_INPUT,
                "the state was saved by another model, or by this one with "
                "other weights");
  return names == hash_of_names() ||
         fail(context, ONNXC_INVALID_INPUT,
              "the state was saved by an artifact whose --state named other "
              "inputs of this model");
}

static bool read_state(onnxc_context *context, cursor at) {
  const onnxc_model *model = &onnxc_program.model;
  int64_t expected = 0, start = exchange_number(&at, 0),
          version = exchange_number(&at, 0);
  copy_bytes(&expected, magic, sizeof magic);
  if (start != expected)
    return fail(context, ONNXC_INVALID_INPUT, "that is not a saved state");
  if (is_cut_off(context, &at))
    return false;
  if (version < 1 || version > VERSION)
    return fail(
        context, ONNXC_UNSUPPORTED,
        "the saved state has version %d, and this artifact knows up to %d",
        version, (int64_t)VERSION);
  if (version > 1 && !check_origin(context, &at))
    return false;
  int64_t count = exchange_number(&at, 0);
  if (is_cut_off(context, &at))
    return false;
  if (count == 0)
    return rewind_state(context, 0) == ONNXC_OK;
  if (count != model->state_count)
    return fail(context, ONNXC_INVALID_INPUT,
                "the saved state has %d tensors, expected %d", count,
                (int64_t)model->state_count);
  if (!read_tensors(context, at, false) || !read_tensors(context, at, true))
    return false;
  copy_bytes(context->state_dims, context->dims,
             model->dim_count * sizeof(int64_t));
  context->is_state_new = false;
  return true;
}

onnxc_status restore_state(onnxc_context *context, const void *saved,
                           size_t bytes) {
  forget_failure(context);
  if (onnxc_program.model.state_count == 0)
    return fail_for_no_state(context);
  return read_state(context, (cursor){(char *)saved, 0, bytes, false})
             ? ONNXC_OK
             : (onnxc_status)context->status;
}
