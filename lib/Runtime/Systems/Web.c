// The system of a WebAssembly module is lib/JavaScript/loader.mjs, which makes
// an instance and a memory for each context, and drops them whole.

#include "Runtime.h"

#define IMPORTED(name)                                                         \
  __attribute__((import_module("onnxc"), import_name(#name))) web_##name

double IMPORTED(milliseconds)(void);
uint64_t IMPORTED(entropy)(void);
int32_t IMPORTED(cpu_count)(void);
bool IMPORTED(has_relaxed_simd)(void);
void IMPORTED(start_thread)(void *(*entry)(void *), void *argument,
                            void *stack_top);

//===--- The heap ---------------------------------------------------------===//

enum { PAGE_BYTES = 1 << 16 };

// Each piece of the heap starts with a cache line for this. Only the thread
// that calls the runtime allocates.
typedef struct piece {
  _Alignas(CACHE_LINE) size_t bytes;
  struct piece *next;
} piece;

// By address. No two of them touch.
static piece *free_pieces;

static piece *after(piece *first, size_t bytes) {
  return first + bytes / CACHE_LINE;
}

static void join_with_next(piece *first) {
  if (first->next && after(first, first->bytes) == first->next)
    *first = (piece){first->bytes + first->next->bytes, first->next->next};
}

static void add_free(piece *freed) {
  piece **link = &free_pieces, *before = NULL;
  for (; *link && *link < freed; link = &before->next)
    before = *link;
  freed->next = *link;
  *link = freed;
  join_with_next(freed);
  if (before)
    join_with_next(before);
}

// Grows the memory until its last piece is free and has so many bytes.
static bool grow_heap(size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  piece *top = (piece *)(__builtin_wasm_memory_size(0) * PAGE_BYTES);
  for (piece *candidate = free_pieces; candidate; candidate = candidate->next)
    if (after(candidate, candidate->bytes) == top)
      bytes -= candidate->bytes;
  size_t pages = (bytes - 1) / PAGE_BYTES + 1;
  if (__builtin_wasm_memory_grow(0, pages) == SIZE_MAX)
    return false;
  top->bytes = pages * PAGE_BYTES;
  add_free(top);
  return true;
}

// The runtime aligns nothing beyond a cache line.
static void *take(void *user, size_t size, size_t alignment) {
  (void)user, (void)alignment;
  uint64_t bytes = sizeof(piece) + align_up(size);
  do {
    for (piece **link = &free_pieces; *link; link = &(*link)->next) {
      piece *found = *link;
      if (found->bytes < bytes)
        continue;
      *link = found->bytes == bytes ? found->next : after(found, bytes);
      if (found->bytes > bytes)
        **link = (piece){found->bytes - bytes, found->next};
      found->bytes = bytes;
      return found + 1;
    }
  } while (bytes <= SIZE_MAX && grow_heap(bytes));
  return NULL;
}

static void give_back(void *user, void *memory) {
  (void)user;
  if (memory)
    add_free((piece *)memory - 1);
}

const onnxc_allocator system_allocator = {take, give_back, NULL};

__attribute__((export_name("allocator"))) const onnxc_allocator *
onnxc_runtime_allocator(void) {
  return &system_allocator;
}

//===--- Time, the engine and threads -------------------------------------===//

uint64_t system_nanoseconds(void) {
  return (uint64_t)(1e6 * web_milliseconds());
}
uint64_t system_entropy(void) { return web_entropy(); }
int32_t system_cpu_count(void) { return web_cpu_count(); }

// NOLINTBEGIN(misc-unused-parameters): other systems use them.
#pragma clang diagnostic ignored "-Wunused-parameter"

bool system_has_extension(const onnxc_need *need) {
  return web_has_relaxed_simd();
}

// The thread begins later. Until then the pool's caller does its jobs.
thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument) {
  enum { STACK_BYTES = 1 << 16 };
  char *stack = take(NULL, STACK_BYTES, CACHE_LINE);
  if (stack)
    web_start_thread(entry, argument, stack + STACK_BYTES);
  return (thread_id)stack;
}

// A page's main thread must not wait. The loader ends the workers.
void system_join_thread(system_thread *thread) {}
thread_id system_this_thread(void) { return 1; }
bool system_has_thread(thread_id thread) { return true; }
void system_yield(void) {}

void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected) {
  __builtin_wasm_memory_atomic_wait32((int *)word, (int)expected, -1);
}

void system_wake(system_thread *thread, _Atomic uint32_t *word) {
  __builtin_wasm_memory_atomic_notify((int *)word, 1);
}
// NOLINTEND(misc-unused-parameters)
