#include "HeapObjects.h"

#include "Dynamic.h"

static collector *active_collector(const onnxc_context *context) {
  collector *self = context->collector;
  return self && self->depth > 0 ? self : NULL;
}

void *heap_allocate(onnxc_context *context, uint64_t bytes) {
  collector *self = active_collector(context);
  if (!self || bytes > bytes_of_class(SIZE_CLASSES - 2))
    return heap_extend(context, bytes);
  uint8_t size_class = 0;
  while (bytes_of_class(size_class) < sizeof(object) + bytes)
    ++size_class;
  object *fresh = self->free[size_class];
  if (fresh)
    self->free[size_class] = fresh->next;
  else
    fresh = heap_extend(context, bytes_of_class(size_class));
  if (!fresh)
    return NULL;
  *fresh = (object){self->newest, 0, SCRATCH, size_class, false};
  self->newest = fresh;
  self->bytes += bytes_of_class(size_class);
  return fresh + 1;
}

void register_string(onnxc_context *context, uint64_t number) {
  collector *self = active_collector(context);
  if (self) {
    self->newest->kind = STRING;
    self->newest->key = number;
  }
}

void register_item(onnxc_context *context) {
  collector *self = active_collector(context);
  if (self) {
    self->newest->kind = ITEM;
    self->newest->key = (uintptr_t)(self->newest + 1);
  }
}
