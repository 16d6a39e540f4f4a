// For a system whose memory comes from its C library.

#include "System.h"

void free(void *memory);
int posix_memalign(void **memory, size_t alignment, size_t bytes);

static void *allocate_aligned(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory = NULL;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void release_aligned(void *user, void *memory) {
  (void)user;
  free(memory);
}

const onnxc_allocator system_allocator = {allocate_aligned, release_aligned,
                                          NULL};
