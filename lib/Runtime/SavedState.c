// A state as bytes, in a form that does not depend on how it was compiled.
// docs/formats.md has the fields. Sequences that are alike are written together
// as a group, whose tensors have them as their batch.

#include "SavedState.h"

#include "Message.h"
#include "State.h"
#include "StateTensors.h"
#include "Strings.h"
#include "Types.h"

enum { VERSION = 3 };
static const char magic[8] = {'o', 'n', 'n', 'x', 'c', 's', 't', 'a'};
static const onnxc_model *const model = &onnxc_program.model;

// With no data it only counts.
typedef struct cursor {
  char *data;
  uint64_t position, end;
  bool writes;
} cursor;

// The next bytes, or NULL if it has none.
static char *advance(cursor *at, uint64_t bytes) {
  at->position += bytes;
  return at->data && at->position <= at->end ? at->data + at->position - bytes
                                             : NULL;
}

static void exchange(cursor *at, char *memory, uint64_t bytes) {
  char *saved = advance(at, bytes);
  if (saved)
    at->writes ? copy_bytes(saved, memory, bytes)
               : copy_bytes(memory, saved, bytes);
}

static void exchange_elements(onnxc_context *context, void *user, char *memory,
                              uint64_t bytes) {
  cursor *at = user;
  char *saved = advance(at, bytes);
  if (saved)
    at->writes ? copy_state(context, saved, memory, bytes, TO_HOST)
               : copy_state(context, memory, saved, bytes, TO_DEVICE);
}

// Writes this number, or else reads one. Past the end that is -1.
static int64_t exchange_number(cursor *at, int64_t number) {
  number = at->writes ? number : -1;
  exchange(at, (char *)&number, sizeof number);
  return number;
}

// One model can be compiled to keep different tensors of equal shapes.
static int64_t hash_of_names(void) {
  uint64_t hash = 0;
  for (int32_t i = 0; i < model->state_count; ++i)
    for (const char *at = model->state[i]->name;; ++at) {
      hash = hash_byte(hash, *at);
      if (!*at)
        break;
    }
  return (int64_t)hash;
}

//===--- Writing ----------------------------------------------------------===//

static void write_group(onnxc_context *context, cursor *at, selection group) {
  const sequence *first = group.items[0];
  int32_t count = first->is_new ? 0 : model->state_count;
  exchange_number(at, group.count);
  exchange_number(at, first->position);
  exchange_number(at, count);
  for (int32_t i = 0; i < count; ++i) {
    const onnxc_port *port = model->state[i];
    exchange_number(at, port->type);
    exchange_number(at, port->rank);
    for (int32_t axis = 0; axis < port->rank; ++axis)
      exchange_number(at, axis == state_tensor(i)->batch_axis
                              ? group.count
                              : size_in(first->dims, &port->shape[axis]));
    // A trimmed cache may still hold rows that the model has let go.
    region rows = {i, group, first->dims, 0, first->rows[i]};
    int64_t dropped = state_tensor(i)->kind == ONNXC_STATE_CACHE
                          ? cache_length(first->dims, i) - rows.rows
                          : 0;
    if (dropped < 0) {
      rows.first_row = -dropped;
      rows.rows += dropped;
    }
    exchange_number(at, dropped < 0 ? 0 : dropped);
    visit_region(context, &rows, exchange_elements, at);
  }
}

// The sequences from `start` on that are like the first of them.
static selection group_at(selection all, int32_t start) {
  selection group = {all.items + start, 1};
  while (start + group.count < all.count &&
         are_alike(group.items[0], group.items[group.count]))
    ++group.count;
  return group;
}

onnxc_status save_state(onnxc_context *context, void *buffer, size_t capacity,
                        size_t *bytes) {
  selection all = selection_of(context);
  int64_t groups = 0;
  for (int32_t i = 0; i < all.count; i += group_at(all, i).count)
    ++groups;
  cursor at = {buffer, 0, capacity, true};
  exchange(&at, (char *)magic, sizeof magic);
  exchange_number(&at, VERSION);
  exchange_number(&at, (int64_t)onnxc_program.state.model_identity);
  exchange_number(&at, hash_of_names());
  exchange_number(&at, groups);
  for (int32_t i = 0; i < all.count; i += group_at(all, i).count)
    write_group(context, &at, group_at(all, i));
  if (bytes)
    *bytes = at.position;
  if (!buffer || at.position <= capacity)
    return onnxc_program.gpu ? status_of(context) : ONNXC_OK;
  fail(context, ONNXC_INVALID_ARGUMENT,
       "the state needs %d bytes, and its buffer has %d", at.position,
       (int64_t)capacity);
  return ONNXC_INVALID_ARGUMENT;
}

//===--- Reading ----------------------------------------------------------===//

// A saved state is read twice: first to check it, and then to copy it.
typedef struct reader {
  onnxc_context *context;
  cursor at;
  int64_t version;
  bool copies;
  selection rest; // The sequences that no group has taken yet.
} reader;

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
            *bound = dim->index < 0 ? &own : &context->batch.dims[dim->index];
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

// Of each stretch of a cache's rows, leaves out the first so many bytes.
typedef struct skipper {
  cursor *at;
  uint64_t skipped, kept, done;
} skipper;

static void read_stretch(onnxc_context *context, void *user, char *memory,
                         uint64_t bytes) {
  skipper *rows = user;
  while (bytes > 0) {
    if (rows->done == 0)
      rows->at->position += rows->skipped;
    uint64_t left = rows->kept - rows->done,
             piece = left < bytes ? left : bytes;
    exchange_elements(context, rows->at, memory, piece);
    rows->done = (rows->done + piece) % rows->kept;
    memory += piece;
    bytes -= piece;
  }
}

// A cache with a window takes as many of the last rows as it has room for.
static bool read_elements(reader *in, int32_t i, selection group) {
  onnxc_context *context = in->context;
  const onnxc_state_tensor *tensor = state_tensor(i);
  const onnxc_port *port = model->state[i];
  const int64_t *dims = context->batch.dims;
  int64_t dropped = in->version < 3 ? 0 : exchange_number(&in->at, 0);
  if (is_cut_off(context, &in->at))
    return false;
  bool is_cache = tensor->kind == ONNXC_STATE_CACHE;
  int64_t length = is_cache ? cache_length(dims, i) : 0;
  if (dropped < 0 || (dropped > 0 && (tensor->window == 0 ||
                                      length - dropped < tensor->window)))
    return fail(context, ONNXC_INVALID_INPUT,
                "the saved '%s' lacks its first %d rows, and this artifact "
                "needs some of them",
                port->name, dropped);

  region rows = {i, group, dims, 0, length - dropped};
  cursor elements = {in->copies ? in->at.data : NULL, in->at.position,
                     in->at.end, false};
  skipper stretches = {&elements, 0, UINT64_MAX, 0};
  if (tensor->window > 0 && rows.rows > 0) {
    uint64_t row_bytes = type_bytes(port->type);
    for (int32_t axis = tensor->axis + 1; axis < port->rank; ++axis)
      row_bytes *= size_in(dims, &port->shape[axis]);
    int64_t room = tensor->capacity[tensor->axis] - tensor->most_added,
            excess = rows.rows > room ? rows.rows - room : 0;
    rows.rows -= excess;
    stretches.skipped = excess * row_bytes;
    stretches.kept = rows.rows * row_bytes;
  }
  visit_region(context, &rows, read_stretch, &stretches);
  in->at.position = elements.position;
  for (int32_t k = 0; k < group.count && in->copies; ++k)
    group.items[k]->rows[i] = rows.rows;
  return true;
}

static bool take_group(reader *in, int64_t count, selection *group) {
  if (count < 1 || count > in->rest.count)
    return fail(in->context, ONNXC_INVALID_INPUT,
                "the saved state has more sequences than %s",
                in->context->selected.count > 0 ? "are selected"
                                                : "the artifact keeps");
  *group = (selection){in->rest.items, (int32_t)count};
  in->rest.items += count;
  in->rest.count -= group->count;
  return true;
}

// Before version 3 there is one group, which has only its tensors.
static bool read_group(reader *in) {
  onnxc_context *context = in->context;
  int64_t *dims = context->batch.dims, batch = onnxc_program.state.batch;
  int64_t sequences = in->version < 3 ? 0 : exchange_number(&in->at, 0),
          position = in->version < 3 ? 0 : exchange_number(&in->at, 0),
          count = exchange_number(&in->at, 0);
  selection group = {0};
  if (is_cut_off(context, &in->at))
    return false;
  if (count == 0)
    return sequences == 0 || take_group(in, sequences, &group);
  if (count != model->state_count)
    return fail(context, ONNXC_INVALID_INPUT,
                "the saved state has %d tensors, expected %d", count,
                (int64_t)model->state_count);
  if (position < 0 || position > INT64_MAX / 2)
    return fail(context, ONNXC_INVALID_INPUT,
                "the saved state has the position %d", position);

  for (int32_t i = 0; i < model->dim_count; ++i)
    dims[i] = -1;
  for (int32_t i = 0; i < count; ++i)
    if (!read_shape(context, &in->at, model->state[i]) ||
        (i == 0 && !take_group(in, batch < 0 ? 1 : dims[batch], &group)) ||
        !read_elements(in, i, group))
      return false;
  if (batch >= 0)
    dims[batch] = -1;
  for (int32_t i = 0; i < group.count && in->copies; ++i) {
    sequence *each = group.items[i];
    copy_bytes(each->dims, dims, model->dim_count * sizeof(int64_t));
    each->position = in->version < 3 ? length_of(each) : position;
    each->is_new = false;
  }
  return true;
}

// Returns the number of sequences, or -1.
static int32_t read_groups(reader in) {
  onnxc_context *context = in.context;
  int32_t most = in.rest.count;
  int64_t groups = in.version < 3 ? 1 : exchange_number(&in.at, 0);
  for (int64_t i = 0; i < groups; ++i)
    if (!read_group(&in))
      return -1;
  if (is_cut_off(context, &in.at))
    return -1;
  if (in.at.position < in.at.end)
    fail(context, ONNXC_INVALID_INPUT, "the saved state has %d bytes too many",
         in.at.end - in.at.position);
  else if (context->selected.count > 0 && in.rest.count % most != 0)
    fail(context, ONNXC_INVALID_INPUT,
         "the saved state has fewer sequences than are selected");
  else
    return most - in.rest.count;
  return -1;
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

  bool has_selection = context->selected.count > 0;
  reader in = {context, at, version, false,
               has_selection
                   ? context->selected
                   : (selection){context->all.items, model->sequence_count}};
  int32_t count = read_groups(in);
  if (count < 0)
    return false;
  rewind_state(context, 0);
  in.copies = true;
  read_groups(in);
  for (int32_t i = 0; i < count; ++i)
    mark_used(context, in.rest.items[i]);
  return !onnxc_program.gpu || !stopped(context);
}

onnxc_status restore_state(onnxc_context *context, const void *saved,
                           size_t bytes) {
  return read_state(context, (cursor){(char *)saved, 0, bytes, false})
             ? ONNXC_OK
             : status_of(context);
}
