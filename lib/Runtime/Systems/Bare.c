// The system of a microcontroller: no C library, no files, no threads, no
// clock. What formats and parses numbers is left out, so the compiler refuses a
// model that needs it.

#include "Runtime.h"
#include "System.h"

// With no heap there is the program's reserve, which holds one context and its
// state. It is free again once all that was taken from it has come back.
static size_t taken_bytes, taken_count;

static void *take(void *user, size_t bytes, size_t alignment) {
  (void)user;
  size_t start = (taken_bytes + alignment - 1) / alignment * alignment;
  if (start + (uint64_t)bytes > onnxc_program.static_heap.bytes)
    return NULL;
  taken_bytes = start + bytes;
  ++taken_count;
  return onnxc_program.static_heap.memory + start;
}

static void give_back(void *user, void *memory) {
  (void)user;
  if (memory && --taken_count == 0)
    taken_bytes = 0;
}

const onnxc_allocator system_allocator = {take, give_back, NULL};

int32_t system_cpu_count(void) { return 1; }
uint64_t system_nanoseconds(void) { return 0; }
uint64_t system_entropy(void) { return 0; }
thread_id system_this_thread(void) { return 1; }

// NOLINTBEGIN(misc-unused-parameters): the signatures are Linux's too.
#pragma clang diagnostic ignored "-Wunused-parameter"

thread_id system_start_thread(uintptr_t *thread, void *(*entry)(void *),
                              void *argument) {
  return 0;
}
bool system_has_thread(thread_id thread) { return true; }
void system_join_thread(uintptr_t thread) {}
void system_yield(void) {}
void system_wait(_Atomic uint32_t *word, uint32_t expected) {}
void system_wake(_Atomic uint32_t *word) {}

int64_t system_open(const char *path) { return -1; }
void system_close(int64_t file) {}
bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  return false;
}
const char *system_map(int64_t file, uint64_t bytes) { return NULL; }
void system_unmap(const char *memory, uint64_t bytes) {}
bool system_stamp(int64_t file, file_stamp *stamp) { return false; }
bool system_is_settled(const file_stamp *stamp) { return false; }
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place) {
  return place == 0 ? name : NULL;
}
// NOLINTEND(misc-unused-parameters)
