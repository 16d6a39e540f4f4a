// For a system on which the runtime starts no threads. A program can still give
// it an executor.

#include "System.h"

// NOLINTBEGIN(misc-unused-parameters): other systems use them.
#pragma clang diagnostic ignored "-Wunused-parameter"

int32_t system_cpu_count(void) { return 1; }
thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument) {
  return 0;
}
void system_join_thread(system_thread *thread) {}
thread_id system_this_thread(void) { return 1; }
bool system_has_thread(thread_id thread) { return true; }
void system_yield(void) {}
void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected) {}
void system_wake(system_thread *thread, _Atomic uint32_t *word) {}
// NOLINTEND(misc-unused-parameters)
