// Allocates memory with the context's allocator, and copies it.

#ifndef ONNXC_MEMORY_H
#define ONNXC_MEMORY_H

#include "Runtime.h"

// NULL if there is not enough.
void *allocate(const onnxc_options *options, uint64_t bytes);
// For memory of which much may never be touched.
void *allocate_sparse(const onnxc_options *options, uint64_t bytes);
void release(const onnxc_options *options, void *memory);

// Copies a tensor's elements, but gives up soon if the run is cancelled.
void copy_elements(const onnxc_context *context, void *to, const void *from,
                   uint64_t bytes);

#endif
