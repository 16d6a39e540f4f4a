// The items of sequences, optionals and maps. An item never changes, so any
// number of containers can have its handle.

#include "Containers.h"

#include "HeapObjects.h"
#include "Memory.h"
#include "Message.h"
#include "Routines.h"
#include "Types.h"

tensor *new_tensor(onnxc_context *context, int64_t type, int64_t rank,
                   const int64_t *shape) {
  double count = 1;
  bool is_valid = rank >= 0 && (rank == 0 || shape);
  for (int64_t axis = 0; is_valid && axis < rank; ++axis) {
    count *= (double)shape[axis];
    is_valid = shape[axis] >= 0 && count <= 0x1p48;
  }
  if (!is_valid) {
    fail(context, ONNXC_INVALID_INPUT,
         "a tensor's shape is missing, negative or too large");
    return NULL;
  }
  uint64_t head = (sizeof(tensor) + rank * sizeof *shape + 15) / 16 * 16;
  tensor *result =
      heap_allocate(context, head + (uint64_t)count * type_bytes(type));
  if (!result)
    return NULL;
  register_item(context);
  void *data = (char *)result + head;
  copy_bytes(result + 1, shape, rank * sizeof *shape);
  *result =
      (tensor){data, (const int64_t *)(result + 1), type, rank, (int64_t)count};
  return result;
}

static uint64_t bytes_of(const tensor *x) {
  return x->count * type_bytes(x->type);
}

void onnxc_routine_box(const routine_call *call) {
  const tensor *x = &call->tensors[0];
  int64_t rank = call->parameters[0];
  tensor *item =
      new_tensor(call->context, x->type, rank, x->shape + (x->rank - rank));
  if (item)
    copy_elements(call->context, item->data, x->data, bytes_of(x));
  set_item(&call->tensors[1], 0, item);
}

void onnxc_routine_shape(const routine_call *call) {
  const tensor *item = item_of(&call->tensors[0], 0),
               *shape = &call->tensors[1];
  if (item->rank == shape->count)
    copy_bytes(shape->data, item->shape, bytes_of(shape));
  else
    refuse(call, "a tensor has rank %d, expected %d", item->rank, shape->count);
}

void onnxc_routine_padded_shape(const routine_call *call) {
  const tensor *item = item_of(&call->tensors[0], 0);
  int64_t *result = call->tensors[1].data, most = call->tensors[1].count - 1;
  if (item->rank > most) {
    refuse(
        call,
        "a tensor has rank %d, and one with no fixed rank at most %d; for an "
        "input, --shape gives it",
        item->rank, most);
    return;
  }
  result[0] = item->rank;
  for (int64_t back = 0; back < most; ++back)
    result[most - back] =
        back < item->rank ? item->shape[item->rank - 1 - back] : 1;
}

// Whether the shapes are equal but for one axis, which may be none of theirs.
static bool agree(const routine_call *call, const tensor *actual,
                  const tensor *expected, int64_t except) {
  bool same = actual->rank == expected->rank;
  for (int64_t axis = 0; same && axis < actual->rank; ++axis)
    same = axis == except || actual->shape[axis] == expected->shape[axis];
  if (!same) {
    refuse(call, "a tensor has shape ");
    append_shape(call->context, actual->rank, actual->shape);
    append(call->context, ", which does not fit ");
    append_shape(call->context, expected->rank, expected->shape);
  }
  return same;
}

void onnxc_routine_unbox(const routine_call *call) {
  const tensor *item = item_of(&call->tensors[0], 0), *x = &call->tensors[1];
  if (agree(call, item, x, -1))
    copy_elements(call->context, x->data, item->data, bytes_of(x));
}

void onnxc_routine_unbox_padded(const routine_call *call) {
  const tensor *x = &call->tensors[1];
  copy_bytes(x->data, item_of(&call->tensors[0], 0)->data, bytes_of(x));
}

// The compiler has checked that there is an item.
void onnxc_routine_join(const routine_call *call) {
  const tensor *items = &call->tensors[0], *first = item_of(items, 0);
  int64_t axis = call->parameters[0], is_new = call->parameters[1];
  int64_t rank = first->rank + is_new;
  if (axis < -rank || axis >= rank) {
    refuse(call, "axis %d is out of range for rank %d", axis, rank);
    return;
  }
  axis += axis < 0 ? rank : 0;
  int64_t *shape = heap_allocate(call->context, rank * sizeof *shape);
  if (!shape)
    return;
  int64_t rows = 1;
  for (int64_t k = 0; k < rank; ++k) {
    shape[k] = k == axis ? 0 : first->shape[k > axis ? k - is_new : k];
    rows *= k < axis ? shape[k] : 1;
  }
  for (int64_t i = 0; i < items->count; ++i) {
    if (!agree(call, item_of(items, i), first, is_new ? -1 : axis))
      return;
    shape[axis] += is_new ? 1 : item_of(items, i)->shape[axis];
  }

  tensor *joined = new_tensor(call->context, first->type, rank, shape);
  set_item(&call->tensors[1], 0, joined);
  char *to = joined && joined->count > 0 ? joined->data : NULL;
  for (int64_t row = 0; to && row < rows && !stopped(call->context); ++row)
    for (int64_t i = 0; i < items->count; ++i) {
      uint64_t bytes = bytes_of(item_of(items, i)) / rows;
      copy_elements(call->context, to,
                    (const char *)item_of(items, i)->data + row * bytes, bytes);
      to += bytes;
    }
}

void onnxc_routine_zip(const routine_call *call) {
  onnxc_context *context = call->context;
  const tensor *keys = item_of(&call->tensors[0], 0),
               *values = &call->tensors[1], *maps = &call->tensors[2];
  const int64_t two = 2;
  for (int64_t i = 0; i < maps->count && !stopped(context); ++i) {
    tensor *row = new_tensor(context, values->type, 1, values->shape + 1),
           *pair = new_tensor(context, ONNXC_INT64, 1, &two);
    if (!row || !pair)
      return;
    copy_bytes(row->data, (const char *)values->data + i * bytes_of(row),
               bytes_of(row));
    set_item(pair, 0, keys);
    set_item(pair, 1, row);
    set_item(maps, i, pair);
  }
}
