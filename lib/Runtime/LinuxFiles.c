// Files, on Linux. These go straight to the kernel, and so need no
// more of the C library.

#include "Runtime.h"

long syscall(long number, ...);

#if !defined(__x86_64__)
enum { SYS_OPENAT = 56, SYS_CLOSE = 57, SYS_LSEEK = 62, SYS_READ = 63 };
enum { SYS_PREAD = 67, SYS_MUNMAP = 215, SYS_MMAP = 222 };
#else
enum { SYS_OPENAT = 257, SYS_CLOSE = 3, SYS_LSEEK = 8, SYS_READ = 0 };
enum { SYS_PREAD = 17, SYS_MUNMAP = 11, SYS_MMAP = 9 };
#endif
enum { AT_FDCWD = -100 };
enum { O_CLOEXEC = 0x80000, SEEK_END = 2, PROT_READ = 1, MAP_SHARED = 1 };

int64_t system_open(const char *path, uint64_t *size) {
  long file = syscall(SYS_OPENAT, AT_FDCWD, path, O_CLOEXEC);
  long end = file < 0 ? 0 : syscall(SYS_LSEEK, file, 0L, SEEK_END);
  *size = end < 0 ? 0 : end;
  return file;
}

void system_close(int64_t file) { syscall(SYS_CLOSE, file); }

bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  for (uint64_t done = 0; done < bytes;) {
    long count = syscall(SYS_PREAD, file, (char *)to + done, bytes - done,
                         offset + done);
    if (count <= 0)
      return false;
    done += count;
  }
  return true;
}

const char *system_map(int64_t file, uint64_t bytes) {
  long address = syscall(SYS_MMAP, NULL, bytes, (long)PROT_READ,
                         (long)MAP_SHARED, file, 0L);
  return address == -1
             ? NULL
             : (const char *)address; // NOLINT(performance-no-int-to-ptr)
}

void system_unmap(const char *memory, uint64_t bytes) {
  syscall(SYS_MUNMAP, memory, bytes);
}

static uintptr_t take_address(const char **text) {
  uintptr_t address = 0;
  for (; (**text >= '0' && **text <= '9') || (**text >= 'a' && **text <= 'f');
       ++*text)
    address = 16 * address + (**text <= '9' ? **text - '0' : **text - 'a' + 10);
  ++*text;
  return address;
}

// Reads the line of /proc/self/maps that has this code: "from-to ...
// /folder/file".
static bool find_own_mapping(char line[MAX_PATH]) {
  long file = syscall(SYS_OPENAT, AT_FDCWD, "/proc/self/maps", O_CLOEXEC);
  uintptr_t own = (uintptr_t)find_own_mapping;
  bool is_found = false;
  char piece[1024];
  for (long count = 1, length = 0; file >= 0 && count > 0 && !is_found;) {
    count = syscall(SYS_READ, file, piece, sizeof piece);
    for (long i = 0; i < count && !is_found; ++i) {
      line[length] = piece[i] == '\n' ? (char)0 : piece[i];
      length = piece[i] == '\n' ? 0 : length + (length < MAX_PATH - 1);
      const char *at = line;
      is_found = piece[i] == '\n' && take_address(&at) <= own &&
                 own < take_address(&at);
    }
  }
  if (file >= 0)
    system_close(file);
  return is_found;
}

const char *system_path_beside_code(char room[MAX_PATH], const char *name) {
  char *start = NULL, *end = NULL;
  for (char *at = find_own_mapping(room) ? room : ""; *at; ++at)
    if (*at == '/') {
      start = start ? start : at;
      end = at + 1;
    }
  if (!start)
    return name;
  while (*name && end < room + MAX_PATH - 1)
    *end++ = *name++;
  *end = 0;
  return start;
}
