// For a system with no files. External weights must be given in memory.

#include "System.h"

// NOLINTBEGIN(misc-unused-parameters): other systems use them.
#pragma clang diagnostic ignored "-Wunused-parameter"

int64_t system_open(const char *path) { return -1; }
void system_close(int64_t file) {}
bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  return false;
}
const char *system_map(int64_t file, uint64_t bytes) { return NULL; }
void system_unmap(const char *memory, uint64_t bytes) {}
bool system_stamp(int64_t file, file_stamp *stamp) { return false; }
uint64_t system_file_time(void) { return 0; }
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place) {
  return place == 0 ? name : NULL;
}
// NOLINTEND(misc-unused-parameters)
