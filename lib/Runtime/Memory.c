#include "Memory.h"

void *allocate(const onnxc_options *options, uint64_t bytes) {
  const onnxc_allocator *allocator = options->allocator;
  return bytes == (size_t)bytes
             ? allocator->allocate(allocator->user, bytes, CACHE_LINE)
             : NULL;
}

void *allocate_sparse(const onnxc_options *options, uint64_t bytes) {
  onnxc_allocator sparse = *options->allocator;
  if (options->allocator == &system_allocator)
    sparse.user = SPARSE_MEMORY;
  return allocate(&(onnxc_options){.allocator = &sparse}, bytes);
}

void release(const onnxc_options *options, void *memory) {
  if (memory)
    options->allocator->release(options->allocator->user, memory);
}

void copy_elements(const onnxc_context *context, void *to, const void *from,
                   uint64_t bytes) {
  enum { PIECE = 8 << 20 };
  for (uint64_t done = 0; done < bytes && !stopped(context); done += PIECE)
    copy_bytes((char *)to + done, (const char *)from + done,
               bytes - done < PIECE ? bytes - done : PIECE);
}
