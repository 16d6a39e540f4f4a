// The items of sequences, optionals and maps.

#ifndef ONNXC_CONTAINERS_H
#define ONNXC_CONTAINERS_H

#include "Routines.h"

// A tensor in the heap, with its elements yet to be written. NULL if the run
// has failed, which an absurd shape makes it do.
tensor *new_tensor(onnxc_context *context, int64_t type, int64_t rank,
                   const int64_t *shape);

// A handle has 64 bits, also where an address has fewer.
static inline const tensor *item_of(const tensor *handles, int64_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (const tensor *)(uintptr_t)((const uint64_t *)handles->data)[index];
}
static inline void set_item(const tensor *handles, int64_t index,
                            const tensor *item) {
  ((uint64_t *)handles->data)[index] = (uintptr_t)item;
}

#endif
