// What the runtime needs from an operating system. Each system implements this
// in Systems/.

#ifndef ONNXC_SYSTEM_H
#define ONNXC_SYSTEM_H

#include "onnxc/runtime.h"

#include <stdbool.h>

#ifdef __linux__
enum { MAX_PATH = 4096 };
#else
enum { MAX_PATH = 1 }; // There are no files, and the stack is small.
#endif

// It is never zero, and a forked child's threads have none of the parent's.
typedef int32_t thread_id;

extern const onnxc_allocator system_allocator;
int32_t system_cpu_count(void);
uint64_t system_nanoseconds(void);
// It differs from call to call, in any process. Firmware has none, and gives 0.
uint64_t system_entropy(void);
// The thread blocks all signals but those of its own faults. Zero on failure.
thread_id system_start_thread(uintptr_t *thread, void *(*entry)(void *),
                              void *argument);
void system_join_thread(uintptr_t thread);
thread_id system_this_thread(void);
// Whether it is alive, and in this process.
bool system_has_thread(thread_id thread);
void system_yield(void);
// Sleeps while *word is `expected`, until woken. It may also return early.
void system_wait(_Atomic uint32_t *word, uint32_t expected);
void system_wake(_Atomic uint32_t *word);
// As printf's %g and as strtod, in the C locale. The second returns the end.
void system_format_real(char text[32], double value, int digits);
const char *system_parse_real(const char *text, double *value);
// A library stays loaded. Both give NULL for what is not there.
void *system_load_library(const char *name);
void *system_find_symbol(void *library, const char *name);
// Lets the system drop the pages of a file that are no longer needed.
void system_evict(const void *memory, uint64_t bytes);
// A file is negative if it cannot be opened, and a mapping NULL.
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
// Whether any change from now on must give the file another stamp.
bool system_is_settled(const file_stamp *stamp);
// The path of `name` in a folder that holds this code. Place 0 is that of the
// file itself, and those of the links to it follow. After the last it is NULL.
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place);
// Gives each line of a text file to `visit`, until that returns true. A line is
// cut off if it does not fit `line`.
bool system_find_line(const char *path, char line[MAX_PATH],
                      bool (*visit)(char *line, void *user), void *user);

#endif
