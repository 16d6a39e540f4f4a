// The items of sequences, optionals and maps.

#ifndef ONNXC_CONTAINERS_H
#define ONNXC_CONTAINERS_H

#include "Routines.h"

// A tensor in the heap, with its elements yet to be written. NULL if the run
// has failed, which an absurd shape makes it do.
tensor *new_tensor(onnxc_context *context, int64_t type, int64_t rank,
                   const int64_t *shape);

#endif
