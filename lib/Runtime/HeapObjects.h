// Allocates strings and items. Within a loop each is an object on a list, from
// which Collector.c frees those that are dead.

#ifndef ONNXC_HEAP_OBJECTS_H
#define ONNXC_HEAP_OBJECTS_H

#include "Runtime.h"

enum { CLASSES_PER_DOUBLING = 4, SIZE_CLASSES = 52 * CLASSES_PER_DOUBLING };
enum { SMALLEST_BYTES = 64 };
enum { SCRATCH, STRING, ITEM };

// Its content follows it.
typedef struct object {
  _Alignas(16) struct object *next;
  uint64_t key; // A string's number, or an item's address.
  uint8_t kind, size_class;
  bool is_marked;
} object;

typedef struct collector {
  int64_t depth; // Of the loops in progress.
  object *newest;
  uint64_t bytes; // Of the objects on that list.
  object *free[SIZE_CLASSES];
} collector;

// 64, 80, 96, 112, 128, 160, ...
static inline uint64_t bytes_of_class(int size_class) {
  uint64_t base = (uint64_t)SMALLEST_BYTES << size_class / CLASSES_PER_DOUBLING;
  return base +
         base / CLASSES_PER_DOUBLING * (size_class % CLASSES_PER_DOUBLING);
}

// The same as `heap_extend`, but in a loop it may last only for the trip.
void *heap_allocate(onnxc_context *context, uint64_t bytes);
// Makes what that gave last survive for as long as the loop's results refer to
// it: a string by its number, or an item by its address.
void register_string(onnxc_context *context, uint64_t number);
void register_item(onnxc_context *context);

#endif
