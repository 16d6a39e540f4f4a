// What the runtime needs from an operating system. Each system implements this
// in Systems/.

#ifndef ONNXC_SYSTEM_H
#define ONNXC_SYSTEM_H

#include "Program.h"

#include <stdbool.h>

//===--- Memory, time and the processor -----------------------------------===//

extern const onnxc_allocator system_allocator;
// As its `user`, this asks for pages that become resident one by one.
#define SPARSE_MEMORY ((void *)&system_allocator)
// For PagedHeap.c. `system_unmap` gives them back. NULL if there are none.
void *system_take_pages(size_t bytes, bool is_sparse);
// These two are 0 where the system has no source for them. Entropy differs from
// call to call, in any process.
uint64_t system_nanoseconds(void);
uint64_t system_entropy(void);
int32_t system_cpu_count(void);
// It is asked for what the processor does not tell a program itself.
bool system_has_extension(const onnxc_need *need);

//===--- Threads ----------------------------------------------------------===//

// It is never zero, and a forked child's threads have none of the parent's.
typedef intptr_t thread_id;

typedef struct system_thread {
  uintptr_t handle;
  uintptr_t signal; // What it sleeps on, where it cannot sleep on a word.
} system_thread;

// The thread blocks all signals but those of its own faults. Zero on failure.
thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument);
void system_join_thread(system_thread *thread);
thread_id system_this_thread(void);
// False for a thread of the process that this one was forked from.
bool system_has_thread(thread_id thread);
void system_yield(void);
// A thread sleeps while *word is `expected`, until it is woken. It may also
// return early.
void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected);
void system_wake(system_thread *thread, _Atomic uint32_t *word);

//===--- Files ------------------------------------------------------------===//

#if defined(__linux__) || defined(__APPLE__) || defined(_WIN32)
enum { MAX_PATH = 4096 };
#else
enum { MAX_PATH = 1 }; // There are no files, and the stack may be small.
#endif

static inline bool is_path_separator(char c) {
#ifdef _WIN32
  return c == '/' || c == '\\';
#else
  return c == '/';
#endif
}

// Paths are UTF-8. A file is negative if it cannot be opened, and a mapping
// NULL.
int64_t system_open(const char *path);
void system_close(int64_t file);
bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset);
const char *system_map(int64_t file, uint64_t bytes);
void system_unmap(const char *memory, uint64_t bytes);
// What tells a file from its earlier self. Times are in nanoseconds; renaming
// it moves only the second.
typedef struct file_stamp {
  uint64_t size, written, changed;
} file_stamp;
bool system_stamp(int64_t file, file_stamp *stamp);
// The present, by the clock of those times.
uint64_t system_file_time(void);
// The path of `name` in a folder that holds this code. Place 0 is that of the
// file itself, and those of the links to it follow. After the last it is NULL.
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place);

//===--- Only where NVIDIA has a driver -----------------------------------===//

extern const char system_gpu_driver_name[];
// The driver stays loaded. Both give NULL for what is not there.
void *system_load_gpu_driver(void);
void *system_find_symbol(void *library, const char *name);
// Lets the system drop the pages of a file that are no longer needed.
void system_evict(const void *memory, uint64_t bytes);

#endif
