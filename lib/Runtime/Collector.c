// Frees the strings and the items that a loop's earlier trips made.
//
// What a trip makes can outlive it only through the loop's results, and nothing
// older can refer to it, since strings and items never change. So within a loop
// each allocation is an object on a list, newest first, and at the end of a
// trip a mark and sweep from the results covers those made since the loop
// began. Nothing moves: a dead object waits on a free list for another of its
// size.
//
// The marking is conservative. Any 64-bit integer that equals an object's key
// keeps that alive, so handles need no type of their own.

#include "Dynamic.h"
#include "HeapObjects.h"
#include "Routines.h"
#include "Strings.h"

enum { LEAST_GARBAGE_BYTES = 16 << 10 };

// What `enter_loop` gives to each `collect`.
typedef struct loop {
  _Alignas(int64_t) const object *older; // The newest when the loop began.
  uint64_t due_bytes;                    // The next collection waits for these.
} loop;

//===--- Marking ----------------------------------------------------------===//

// The loop's objects by their keys, with open addressing.
typedef struct marker {
  const onnxc_context *context;
  object **slots;
  uint64_t capacity;
  uint64_t scanned_bytes;
} marker;

static object **slot_for(const marker *self, uint8_t kind, uint64_t key) {
  for (uint64_t at = key * 0x9e3779b97f4a7c15 >> 24;; ++at) {
    object **slot = &self->slots[at & (self->capacity - 1)];
    if (!*slot || ((*slot)->key == key && (*slot)->kind == kind))
      return slot;
  }
}

static void mark_from(marker *self, const tensor *x) {
  if (x->type != ONNXC_STRING && x->type != ONNXC_INT64)
    return;
  self->scanned_bytes += x->count * sizeof(uint64_t);
  for (int64_t i = 0; i < x->count && !stopped(self->context); ++i) {
    uint64_t word = ((const uint64_t *)x->data)[i];
    object *found = x->type == ONNXC_STRING
                        ? *slot_for(self, STRING, word)
                        : *slot_for(self, ITEM, (uintptr_t)word);
    if (!found || found->is_marked)
      continue;
    found->is_marked = true;
    if (found->kind == ITEM)
      mark_from(self, (const tensor *)(found + 1));
  }
}

// Returns the bytes that it has looked through.
static uint64_t mark(onnxc_context *context, const loop *loop,
                     const tensor *roots, int64_t root_count) {
  object *newest = context->collector->newest;
  marker self = {context, NULL, 1, 0};
  uint64_t count = 0;
  for (object *o = newest; o != loop->older && !stopped(context); o = o->next)
    count += o->kind != SCRATCH;
  while (self.capacity <= 2 * count)
    self.capacity *= 2;
  self.slots =
      (object **)heap_allocate(context, self.capacity * sizeof(object *));
  for (uint64_t i = 0; i < self.capacity && !stopped(context); ++i)
    self.slots[i] = NULL;
  for (object *o = newest; o != loop->older && !stopped(context); o = o->next)
    if (o->kind != SCRATCH)
      *slot_for(&self, o->kind, o->key) = o;
  for (int64_t i = 0; i < root_count; ++i)
    mark_from(&self, &roots[i]);
  return self.scanned_bytes;
}

//===--- Sweeping ---------------------------------------------------------===//

// Returns the bytes that survive.
static uint64_t sweep(onnxc_context *context, const loop *loop) {
  collector *self = context->collector;
  uint64_t live_bytes = 0;
  for (object **link = &self->newest;
       *link != loop->older && !stopped(context);) {
    object *o = *link;
    if (o->is_marked ||
        (o->kind == STRING && !forget_string(context, o->key))) {
      o->is_marked = false;
      live_bytes += bytes_of_class(o->size_class);
      link = &o->next;
      continue;
    }
    *link = o->next;
    o->next = self->free[o->size_class];
    self->free[o->size_class] = o;
    self->bytes -= bytes_of_class(o->size_class);
  }
  return live_bytes;
}

void onnxc_routine_enter_loop(const routine_call *call) {
  onnxc_context *context = call->context;
  if (!context->collector) {
    context->collector = heap_extend(context, sizeof(collector));
    if (!context->collector)
      return;
    *context->collector = (collector){0};
  }
  collector *self = context->collector;
  ++self->depth;
  *(loop *)call->tensors[0].data =
      (loop){self->newest, self->bytes + LEAST_GARBAGE_BYTES};
}

// It waits for as many new bytes as it took to look through, which keeps the
// time linear.
void onnxc_routine_collect(const routine_call *call) {
  onnxc_context *context = call->context;
  loop *loop = call->tensors[0].data;
  if (context->collector->bytes < loop->due_bytes)
    return;
  uint64_t work = mark(context, loop, call->tensors + 1, call->parameters[0]);
  work += sweep(context, loop);
  loop->due_bytes = context->collector->bytes + work + LEAST_GARBAGE_BYTES;
}

void onnxc_routine_leave_loop(const routine_call *call) {
  --call->context->collector->depth;
}
