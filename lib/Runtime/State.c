// What a context keeps between runs.
//
// A run writes only past the end of a cache, to the second buffer of a state
// that it replaces, or to one that an empty sequence has no use for yet. So a
// run that fails has changed nothing. One that succeeds commits: its sequences
// take their new sizes, and each pair of buffers swaps.

#include "State.h"

#include "Memory.h"
#include "Message.h"
#include "Sizes.h"
#include "StateTensors.h"

static const onnxc_model *const model = &onnxc_program.model;

static bool is_cache(int32_t i) {
  return state_tensor(i)->kind == ONNXC_STATE_CACHE;
}

// Those of a cache that a run can read.
static int64_t rows_needed(int32_t i, int64_t length) {
  int64_t window = state_tensor(i)->window;
  return window > 0 && window < length ? window : length;
}

//===--- Sequences --------------------------------------------------------===//

static size_t port_count(void) {
  return model->input_count + model->output_count + 2 * model->state_count;
}

// A single sequence needs no part of its own.
static size_t part_count(void) {
  return model->sequence_count > 1 ? model->sequence_count : 0;
}

size_t sequences_bytes(void) {
  return model->sequence_count *
             (sizeof(sequence) + 2 * sizeof(sequence *) +
              (model->dim_count + model->state_count) * sizeof(int64_t)) +
         part_count() *
             (sizeof(part) + onnxc_program.symbol_count * sizeof(int64_t) +
              port_count() * sizeof(void *));
}

static void *take(char **memory, size_t bytes) {
  *memory += bytes;
  return *memory - bytes;
}

// The pointers come last, since they may be narrower than the rest.
void place_sequences(onnxc_context *context, char *memory) {
  size_t count = model->sequence_count;
  context->sequences = take(&memory, count * sizeof(sequence));
  context->parts = take(&memory, part_count() * sizeof(part));
  for (size_t i = 0; i < count; ++i) {
    sequence *each = &context->sequences[i];
    each->dims = take(&memory, model->dim_count * sizeof(int64_t));
    each->rows = take(&memory, model->state_count * sizeof(int64_t));
  }
  for (size_t i = 0; i < part_count(); ++i)
    context->parts[i].dims =
        take(&memory, onnxc_program.symbol_count * sizeof(int64_t));
  for (size_t i = 0; i < part_count(); ++i)
    context->parts[i].ports =
        (void **)take(&memory, port_count() * sizeof(void *));
  context->selected.items =
      (sequence **)take(&memory, count * sizeof(sequence *));
  context->all.items = (sequence **)take(&memory, count * sizeof(sequence *));
  for (size_t i = 0; i < count; ++i)
    context->all.items[i] = &context->sequences[i];
}

static void clear(onnxc_context *context, void *user, char *memory,
                  uint64_t bytes) {
  (void)user;
  copy_state(context, memory, NULL, bytes, ON_DEVICE);
}

// A first run may give any size to a dimension that is not yet known.
void reset_sequence(onnxc_context *context, sequence *owner) {
  const int64_t *is_length = onnxc_program.state.is_length;
  for (int32_t i = 0; i < model->dim_count; ++i)
    owner->dims[i] = is_length[i] ? model->dims[i].min : model->dims[i].max;
  owner->current_buffer = false;
  for (int32_t i = 0; i < model->state_count; ++i) {
    owner->rows[i] =
        is_cache(i) ? rows_needed(i, cache_length(owner->dims, i)) : 0;
    region all = region_of(i, &owner);
    if (state_tensor(i)->kind != ONNXC_STATE_WRITTEN_ONCE)
      visit_region(context, &all, clear, NULL);
  }
  for (int32_t i = 0; i < model->dim_count; ++i)
    if (!is_length[i])
      owner->dims[i] = -1;
  owner->position = length_of(owner);
  owner->is_new = true;
}

bool open_state(onnxc_context *context) {
  if (model->state_count == 0)
    return true;
  if (!onnxc_program.gpu)
    context->state =
        allocate_sparse(&context->options, align_up(model->state_bytes | 1));
  if (!context->state)
    return fail(context, ONNXC_OUT_OF_RESOURCES,
                "cannot allocate a state of %d bytes", model->state_bytes);
  for (int32_t i = 0; i < model->sequence_count; ++i)
    reset_sequence(context, &context->sequences[i]);
  return true;
}

sequence *find_sequence(onnxc_context *context, int64_t index) {
  if (index >= 0 && index < model->sequence_count)
    return &context->sequences[index];
  fail(context, ONNXC_INVALID_ARGUMENT,
       "there is no sequence %d; the artifact keeps %d, and a range such as "
       "--dim batch=1..8 gives it more",
       index, (int64_t)model->sequence_count);
  return NULL;
}

void mark_used(onnxc_context *context, const sequence *used) {
  if (used - context->sequences >= context->all.count)
    context->all.count = (int32_t)(used - context->sequences) + 1;
}

int64_t length_of(const sequence *owner) {
  int64_t length = 0;
  for (int32_t i = 0; i < model->dim_count; ++i)
    if (onnxc_program.state.is_length[i] && owner->dims[i] > length)
      length = owner->dims[i];
  return length;
}

bool are_alike(const sequence *a, const sequence *b) {
  bool alike = a->position == b->position && a->is_new == b->is_new;
  for (int32_t i = 0; i < model->dim_count; ++i)
    alike &= a->dims[i] == b->dims[i];
  for (int32_t i = 0; i < model->state_count; ++i)
    alike &= a->rows[i] == b->rows[i] &&
             (state_tensor(i)->kind != ONNXC_STATE_REPLACED ||
              a->current_buffer == b->current_buffer);
  return alike;
}

//===--- Runs -------------------------------------------------------------===//

static int64_t size_after(const part *part, int64_t dim) {
  return evaluate(&onnxc_program.state.sizes_after[dim], part->dims);
}

bool bind_state(onnxc_context *context, const part *part) {
  for (int32_t i = 0; i < model->dim_count; ++i) {
    const onnxc_dim *dim = &model->dims[i];
    int64_t after = size_after(part, i);
    if (onnxc_program.state.is_length[i] && after > dim->max)
      return fail(context, ONNXC_STATE_FULL,
                  "the state is full: %s would be %d, and its capacity is %d",
                  dim->name, after, dim->max);
    if (onnxc_program.state.is_length[i] && after < dim->min)
      return fail(context, ONNXC_INVALID_INPUT,
                  "the state's %s would be %d, and must be at least %d",
                  dim->name, after, dim->min);
  }
  const sequence *first = part->first;
  void **port = &part->ports[model->input_count + model->output_count];
  for (int32_t i = 0; i < model->state_count; ++i) {
    uintptr_t start =
        (uintptr_t)elements_of(context, i, first, first->current_buffer);
    if (is_cache(i)) // Where its first row would be, were none dropped.
      start -= (cache_length(first->dims, i) - first->rows[i]) *
               stride_of(i, state_tensor(i)->axis);
    *port++ = (void *)start; // NOLINT(performance-no-int-to-ptr)
    if (state_tensor(i)->kind == ONNXC_STATE_REPLACED)
      *port++ = elements_of(context, i, first, !first->current_buffer);
  }
  return true;
}

// In pieces that do not overlap.
static void move_down(onnxc_context *context, void *distance, char *memory,
                      uint64_t bytes) {
  uint64_t step = *(uint64_t *)distance;
  for (uint64_t done = 0; done < bytes; done += step)
    copy_state(context, memory + done - step, memory + done,
               bytes - done < step ? bytes - done : step, ON_DEVICE);
}

// If the next run might not fit behind a cache's rows, this moves those that
// are still needed to the buffer's start. They include the window as it was
// before the last run, so that this run can be undone.
static void slide(onnxc_context *context, sequence *owner, int32_t i,
                  int64_t added) {
  const onnxc_state_tensor *tensor = state_tensor(i);
  if (tensor->window == 0 ||
      owner->rows[i] + tensor->most_added <= tensor->capacity[tensor->axis])
    return;
  region kept = region_of(i, &owner);
  kept.rows = tensor->window + added;
  kept.first_row = owner->rows[i] - kept.rows;
  uint64_t distance = kept.first_row * stride_of(i, tensor->axis);
  visit_region(context, &kept, move_down, &distance);
  owner->rows[i] = kept.rows;
}

void commit_state(onnxc_context *context, const part *part,
                  int64_t new_tokens) {
  for (sequence *each = part->first; each < part->first + part->count; ++each) {
    for (int32_t i = 0; i < model->state_count; ++i)
      for (int32_t axis = 0; axis < model->state[i]->rank; ++axis) {
        int64_t index = model->state[i]->shape[axis].index;
        if (index >= 0 && index != onnxc_program.state.batch)
          each->dims[index] = size_after(part, index);
      }
    each->current_buffer = !each->current_buffer;
    for (int32_t i = 0; i < model->state_count; ++i) {
      int64_t added = evaluate(&state_tensor(i)->added, part->dims);
      each->rows[i] += added;
      slide(context, each, i, added);
    }
    each->position += new_tokens;
    each->is_new = false;
    mark_used(context, each);
  }
}

//===--- The interface ----------------------------------------------------===//

int64_t state_length(const onnxc_context *context) {
  if (model->state_count == 0)
    return -1;
  selection chosen = selection_of(context);
  int64_t longest = chosen.count > 0 ? 0 : length_of(context->sequences);
  for (int32_t i = 0; i < chosen.count; ++i)
    if (length_of(chosen.items[i]) > longest)
      longest = length_of(chosen.items[i]);
  return longest;
}

int64_t sequence_length(const onnxc_context *context, int32_t index) {
  return index >= 0 && index < model->sequence_count
             ? length_of(&context->sequences[index])
             : -1;
}

onnxc_status select_sequences(onnxc_context *context, const int32_t *indices,
                              int32_t count) {
  if (count < 0 || (count > 0 && !indices))
    fail(context, ONNXC_INVALID_ARGUMENT, "there is no list of sequences");
  for (int32_t i = 0; i < count && !stopped(context); ++i)
    for (int32_t k = 0; find_sequence(context, indices[i]) && k < i; ++k)
      if (indices[k] == indices[i])
        fail(context, ONNXC_INVALID_ARGUMENT, "sequence %d is given twice",
             (int64_t)indices[i]);
  if (stopped(context))
    return status_of(context);
  context->selected.count = count;
  for (int32_t i = 0; i < count; ++i)
    context->selected.items[i] = &context->sequences[indices[i]];
  return ONNXC_OK;
}

bool can_cut_back(onnxc_context *context, const sequence *owner,
                  int64_t count) {
  for (int32_t i = 0; i < model->state_count; ++i) {
    const char *name = model->state[i]->name;
    if (state_tensor(i)->kind == ONNXC_STATE_REPLACED ||
        state_tensor(i)->is_trimmed)
      return fail(context, ONNXC_UNSUPPORTED,
                  "each run replaces the state '%s', so it cannot be cut back",
                  name);
    if (state_tensor(i)->window > 0 &&
        owner->rows[i] - count <
            rows_needed(i, cache_length(owner->dims, i) - count))
      return fail(context, ONNXC_UNSUPPORTED,
                  "the window of '%s' has moved on, so it cannot lose %d", name,
                  count);
  }
  for (int32_t i = 0; i < model->dim_count; ++i)
    if (onnxc_program.state.is_length[i] &&
        owner->dims[i] - count < model->dims[i].min)
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "the state's %s is too short to lose %d", model->dims[i].name,
                  count);
  return true;
}

void cut_back(sequence *owner, int64_t count) {
  for (int32_t i = 0; i < model->dim_count; ++i)
    owner->dims[i] -= onnxc_program.state.is_length[i] * count;
  for (int32_t i = 0; i < model->state_count; ++i)
    owner->rows[i] -= is_cache(i) * count;
  owner->position -= owner->position < count ? owner->position : count;
}

onnxc_status rewind_state(onnxc_context *context, int64_t length) {
  selection chosen = selection_of(context);
  if (length == 0) {
    for (int32_t i = 0; i < chosen.count; ++i)
      reset_sequence(context, chosen.items[i]);
    if (context->selected.count == 0)
      context->all.count = 0;
    return status_of(context);
  }
  if (length < 0 || length > state_length(context))
    fail(context, ONNXC_INVALID_ARGUMENT,
         "a state of length %d cannot be cut back to %d", state_length(context),
         length);
  for (int32_t i = 0; i < chosen.count; ++i)
    if (length_of(chosen.items[i]) > length)
      can_cut_back(context, chosen.items[i],
                   length_of(chosen.items[i]) - length);
  if (stopped(context))
    return status_of(context);
  for (int32_t i = 0; i < chosen.count; ++i)
    if (length_of(chosen.items[i]) > length)
      cut_back(chosen.items[i], length_of(chosen.items[i]) - length);
  return ONNXC_OK;
}

static void copy_by(onnxc_context *context, void *distance, char *memory,
                    uint64_t bytes) {
  copy_state(context, memory + *(ptrdiff_t *)distance, memory, bytes,
             ON_DEVICE);
}

onnxc_status copy_sequence(onnxc_context *context, int32_t from, int32_t to) {
  sequence *source = find_sequence(context, from),
           *copy = find_sequence(context, to);
  if (!source || !copy || source == copy)
    return status_of(context);
  mark_used(context, copy);
  if (source->is_new) {
    reset_sequence(context, copy);
    return status_of(context);
  }
  for (int32_t i = 0; i < model->state_count; ++i) {
    region all = region_of(i, &source);
    ptrdiff_t distance = elements_of(context, i, copy, false) -
                         elements_of(context, i, source, false);
    visit_region(context, &all, copy_by, &distance);
  }
  copy_bytes(copy->dims, source->dims, model->dim_count * sizeof(int64_t));
  copy_bytes(copy->rows, source->rows, model->state_count * sizeof(int64_t));
  *copy = (sequence){copy->dims, copy->rows, source->position, false,
                     source->current_buffer};
  return status_of(context);
}
