// Memory whose size depends on data: blocks, and the heap.

#ifndef ONNXC_DYNAMIC_H
#define ONNXC_DYNAMIC_H

#include "Runtime.h"

// What to take where `needed` bytes would do, and `wished` spare later
// allocations: of that surplus, no more than half of what the budget has left.
uint64_t with_surplus(uint64_t needed, uint64_t wished, uint64_t taken,
                      uint64_t budget);
// Makes a block at least this large. With `keeping`, its content survives.
void reserve_block(onnxc_context *context, int64_t index, int64_t bytes,
                   bool keeping);
// Workspace whose size for each thread depends on data.
char *reserve_workspace(onnxc_context *context, int64_t bytes);
// Memory that lasts until the next run begins. NULL if this one has failed.
void *heap_extend(onnxc_context *context, uint64_t bytes);
bool heap_contains(const onnxc_context *context, const void *memory);
void empty_heap(onnxc_context *context);
// Gives the heap and the blocks back to the allocator.
void release_dynamic(onnxc_context *context);

#endif
