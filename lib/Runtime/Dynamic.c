// Memory whose size no plan can know. Blocks hold the buffers whose shapes
// depend on data. The heap holds strings and the items of containers, and is
// emptied all at once. The budget counts both.

#include "Dynamic.h"

#include "Memory.h"
#include "Message.h"

typedef struct chunk {
  _Alignas(CACHE_LINE) struct chunk *next;
  uint64_t capacity, used; // Of the bytes that follow.
} chunk;

uint64_t with_surplus(uint64_t needed, uint64_t wished, uint64_t taken,
                      uint64_t budget) {
  uint64_t surplus = wished > needed ? wished - needed : 0;
  uint64_t spare = !budget                   ? surplus
                   : budget > taken + needed ? (budget - taken - needed) / 2
                                             : 0;
  return needed + (surplus < spare ? surplus : spare);
}

static block acquire(onnxc_context *context, uint64_t needed, uint64_t wished) {
  uint64_t budget = context->options.memory_budget;
  uint64_t taken = context->planned_bytes + context->dynamic_bytes;
  uint64_t bytes = with_surplus(needed, wished, taken, budget);
  if (budget && taken + bytes > budget) {
    fail(context, ONNXC_OVER_BUDGET,
         "the run needs at least %d bytes, and the budget is %d", taken + bytes,
         budget);
    return (block){0};
  }
  char *memory = allocate(&context->options, bytes);
  if (!memory) {
    fail(context, ONNXC_OUT_OF_RESOURCES, "cannot allocate %d bytes", bytes);
    return (block){0};
  }
  context->dynamic_bytes += bytes;
  if (context->dynamic_bytes > context->dynamic_peak)
    context->dynamic_peak = context->dynamic_bytes;
  return (block){memory, bytes};
}

static void give_back(onnxc_context *context, block *block) {
  release(&context->options, block->memory);
  context->dynamic_bytes -= block->bytes;
  *block = (struct block){0};
}

void reserve_block(onnxc_context *context, int64_t index, int64_t bytes,
                   bool keeping) {
  block *old = &context->blocks[index];
  if (stopped(context) || (uint64_t)bytes <= old->bytes)
    return;
  // What grows in a loop doubles, but under a budget only what must be copied.
  uint64_t wished =
      keeping || !context->options.memory_budget ? 2 * old->bytes : 0;
  if (!keeping)
    give_back(context, old);
  block larger = acquire(context, bytes, wished);
  if (larger.memory)
    copy_elements(context, larger.memory, old->memory, old->bytes);
  give_back(context, old);
  *old = larger;
}

char *reserve_workspace(onnxc_context *context, int64_t bytes) {
  int64_t last = onnxc_program.dynamic.block_count;
  reserve_block(context, last, bytes * context->options.threads, false);
  return context->blocks[last].memory;
}

void *heap_extend(onnxc_context *context, uint64_t bytes) {
  // Under a budget a chunk stays modest, but large enough to go back to the
  // system when it is freed.
  enum { ALIGNMENT = 16, SMALLEST = 4096, MODEST = 64 << 10 };
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  chunk *top = context->heap_top;
  while (top && top->capacity - top->used < bytes && top->next)
    top = top->next;
  if (!top || top->capacity - top->used < bytes) {
    uint64_t wished = top ? 2 * (sizeof(chunk) + top->capacity) : SMALLEST;
    if (context->options.memory_budget && wished > MODEST)
      wished = MODEST;
    block fresh = acquire(context, sizeof(chunk) + bytes, wished);
    if (!fresh.memory)
      return NULL;
    chunk **link = top ? &top->next : &context->heap;
    top = *link = (chunk *)fresh.memory;
    *top = (chunk){.capacity = fresh.bytes - sizeof(chunk)};
  }
  context->heap_top = top;
  top->used += bytes;
  return (char *)(top + 1) + top->used - bytes;
}

bool heap_contains(const onnxc_context *context, const void *memory) {
  for (const chunk *c = context->heap; c; c = c->next)
    if ((uintptr_t)memory - (uintptr_t)(c + 1) < c->used)
      return true;
  return false;
}

void empty_heap(onnxc_context *context) {
  for (chunk *c = context->heap; c; c = c->next)
    c->used = 0;
  context->heap_top = context->heap;
  context->strings = NULL;
  context->collector = NULL;
}

void release_dynamic(onnxc_context *context) {
  for (int64_t i = 0; i <= onnxc_program.dynamic.block_count; ++i)
    give_back(context, &context->blocks[i]);
  while (context->heap) {
    chunk *first = context->heap;
    context->heap = first->next;
    give_back(context,
              &(block){(char *)first, sizeof(chunk) + first->capacity});
  }
  context->heap_top = NULL;
}
