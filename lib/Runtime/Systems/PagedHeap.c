// The allocator of a system that maps pages. The C library keeps freed memory
// resident, where no budget would count it. So all but small blocks come from
// the system itself, and go back to it.

#include "System.h"

void free(void *memory);
int posix_memalign(void **memory, size_t alignment, size_t bytes);

enum { LEAST_PAGED = 32 << 10 };

// It lies just before the block.
typedef struct header {
  char *start;
  size_t paged_bytes; // Zero for memory of the C library.
} header;

static void *allocate_block(void *user, size_t bytes, size_t alignment) {
  size_t total = bytes + alignment;
  void *start = NULL;
  if (total < bytes || total > SIZE_MAX / 2)
    return NULL;
  if (total >= LEAST_PAGED)
    start = system_take_pages(total, user == SPARSE_MEMORY);
  else if (posix_memalign(&start, alignment, total) != 0)
    return NULL;
  if (!start)
    return NULL;
  header *block = (header *)((char *)start + alignment);
  block[-1] = (header){start, total >= LEAST_PAGED ? total : 0};
  return block;
}

static void release_block(void *user, void *memory) {
  (void)user;
  header own = memory ? ((header *)memory)[-1] : (header){0};
  if (own.paged_bytes)
    system_unmap(own.start, own.paged_bytes);
  else
    free(own.start);
}

const onnxc_allocator system_allocator = {allocate_block, release_block, NULL};
