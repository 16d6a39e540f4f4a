// The system of a microcontroller: no C library and no clock.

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

uint64_t system_nanoseconds(void) { return 0; }
uint64_t system_entropy(void) { return 0; }

// Firmware is built for one processor, and its code states no needs.
bool system_has_extension(const onnxc_need *need) {
  (void)need;
  return false;
}
