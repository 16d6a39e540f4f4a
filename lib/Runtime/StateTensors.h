// Where the elements of a sequence's state lie.

#ifndef ONNXC_STATE_TENSORS_H
#define ONNXC_STATE_TENSORS_H

#include "Runtime.h"

static inline const onnxc_state_tensor *state_tensor(int32_t i) {
  return &onnxc_program.state.tensors[i];
}

// A dimension of a tensor of the state.
static inline int64_t size_in(const int64_t *dims, const onnxc_dim *dim) {
  return dim->index < 0 || dims[dim->index] < 0 ? dim->min : dims[dim->index];
}

// The length that the model sees of a cache. Its buffer may have fewer rows.
static inline int64_t cache_length(const int64_t *dims, int32_t i) {
  return size_in(dims,
                 &onnxc_program.model.state[i]->shape[state_tensor(i)->axis]);
}

// In bytes.
uint64_t stride_of(int32_t tensor, int32_t axis);
// The first element of a sequence, in one of the tensor's buffers.
char *elements_of(const onnxc_context *context, int32_t tensor,
                  const sequence *owner, bool buffer);

// Some elements of a tensor of the state.
typedef struct region {
  int32_t tensor;
  selection sequences;
  const int64_t *dims;
  int64_t first_row, rows; // Of a cache.
} region;

// All that a sequence has of a tensor.
region region_of(int32_t tensor, sequence **owner);

// Calls `visit` for each contiguous stretch, in row-major order.
// The memory may be a GPU's, which only `copy_state` can touch.
typedef void stretch_visitor(onnxc_context *context, void *user, char *memory,
                             uint64_t bytes);
void visit_region(onnxc_context *context, const region *region,
                  stretch_visitor *visit, void *user);

// Copies to, from or within the state. With no source, it writes zeros.
void copy_state(onnxc_context *context, void *to, const void *from,
                uint64_t bytes, direction direction);

#endif
