// Inputs and outputs that kernels cannot use where the caller has them:
// strings, containers, tensors with no fixed rank, and outputs whose size
// depends on data.

#include "Containers.h"
#include "HeapObjects.h"
#include "Memory.h"
#include "Message.h"
#include "Routines.h"
#include "Strings.h"
#include "Types.h"

// Of a map, the keys come first.
static const onnxc_port *port_of_item(const onnxc_port *container,
                                      int64_t index) {
  return container->kind == ONNXC_MAP && index == 0 ? container->keys
                                                    : container->item;
}

static bool is_well_formed(const onnxc_value *item) {
  const onnxc_value *items = item->data;
  switch (item->kind) {
  case ONNXC_OPTIONAL:
    return item->count <= 1;
  case ONNXC_MAP:
    return item->count == 2 && items && items[0].rank == 1 &&
           items[1].rank == 1 && items[0].shape && items[1].shape &&
           *items[0].shape == *items[1].shape;
  default:
    return true;
  }
}

// Fills `to`, which has the shape of the value.
static void take_in(onnxc_context *context, const char *name,
                    const onnxc_port *port, const onnxc_value *value,
                    const tensor *to) {
  if (!is_well_formed(value) || (!value->data && to->count > 0)) {
    fail(context, ONNXC_INVALID_INPUT,
         "input '%s' has %s that is not well formed", name,
         kind_name(port->kind));
  } else if (to->type == ONNXC_STRING) {
    number_strings(context, value->data, to->count, to->data);
  } else if (port->kind == ONNXC_TENSOR) {
    copy_elements(context, to->data, value->data,
                  to->count * type_bytes(to->type));
  }
  for (int64_t i = 0;
       port->kind != ONNXC_TENSOR && i < to->count && !stopped(context); ++i) {
    const onnxc_port *expected = port_of_item(port, i);
    const onnxc_value *item = (const onnxc_value *)value->data + i;
    bool is_tensor = expected->kind == ONNXC_TENSOR;
    if (item->kind != expected->kind || item->device != ONNXC_CPU ||
        (is_tensor && item->type != expected->type)) {
      fail(context, ONNXC_INVALID_INPUT,
           "item %d in input '%s' must be %s of %s on the CPU", i, name,
           kind_name(expected->kind), type_name(expected->type));
      return;
    }
    int64_t count = (int64_t)item->count;
    tensor *copy =
        is_tensor ? new_tensor(context, item->type, item->rank, item->shape)
                  : new_tensor(context, ONNXC_INT64, 1, &count);
    set_item(to, i, copy);
    if (copy)
      take_in(context, name, expected, item, copy);
  }
}

void onnxc_routine_receive(const routine_call *call) {
  onnxc_context *context = call->context;
  int64_t position = call->parameters[0];
  const onnxc_port *port = onnxc_program.model.inputs[position];
  const onnxc_value *input = &context->inputs[position];
  const tensor *to = &call->tensors[0];
  if (port->rank < 0) { // It is given by a handle, like an item.
    set_item(to, 0,
             new_tensor(context, input->type, input->rank, input->shape));
    to = item_of(to, 0);
  }
  if (to)
    take_in(context, port->name, port, input, to);
}

static uint64_t bytes_for_caller(const onnxc_port *port, const tensor *x) {
  return x->count * (port->kind != ONNXC_TENSOR ? sizeof(onnxc_value)
                     : x->type == ONNXC_STRING  ? sizeof(onnxc_string)
                                                : type_bytes(x->type));
}

// The shape of `x` must outlast the run, and so must its elements unless there
// is a `buffer` to copy them to.
static void hand_out(onnxc_context *context, const onnxc_port *port,
                     const tensor *x, void *buffer, onnxc_value *value) {
  bool is_plain = port->kind == ONNXC_TENSOR && x->type != ONNXC_STRING;
  if (!buffer)
    buffer =
        is_plain ? x->data : heap_allocate(context, bytes_for_caller(port, x));
  value->kind = port->kind;
  value->type = port->type;
  value->rank = (int32_t)x->rank;
  value->shape = x->shape;
  value->data = buffer;
  value->count = port->kind == ONNXC_TENSOR ? 0 : x->count;
  if (stopped(context) || buffer == x->data)
    return;
  if (is_plain)
    copy_elements(context, buffer, x->data, bytes_for_caller(port, x));
  else if (x->type == ONNXC_STRING)
    texts_of(context, x->data, x->count, buffer);
  for (size_t i = 0; i < value->count && !stopped(context); ++i) {
    onnxc_value *item = (onnxc_value *)buffer + i;
    *item = onnxc_output(NULL, 0);
    hand_out(context, port_of_item(port, (int64_t)i), item_of(x, (int64_t)i),
             NULL, item);
  }
}

void onnxc_routine_deliver(const routine_call *call) {
  onnxc_context *context = call->context;
  const onnxc_port *port = onnxc_program.model.outputs[call->parameters[0]];
  onnxc_value *output = &context->outputs[call->parameters[0]];
  tensor x = call->tensors[0];
  if (port->rank < 0) {
    x = *item_of(&x, 0);
  } else {
    // Its shape goes where `describe_outputs` has pointed to.
    copy_bytes((int64_t *)output->shape, x.shape, x.rank * sizeof *x.shape);
    x.shape = output->shape;
  }

  uint64_t bytes = bytes_for_caller(port, &x);
  if (output->buffer && bytes > output->capacity)
    fail(context, ONNXC_INVALID_ARGUMENT,
         "output '%s' needs %d bytes, and its buffer has %d", port->name, bytes,
         (int64_t)output->capacity);
  else
    hand_out(context, port, &x,
             output->buffer ? output->buffer : heap_allocate(context, bytes),
             output);
}
