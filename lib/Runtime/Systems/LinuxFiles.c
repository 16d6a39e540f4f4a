// Files, on Linux. These go straight to the kernel, and so need little
// more of the C library.

#include "Runtime.h"
#include "System.h"

typedef struct code_origin { // Dl_info
  const char *path;
  void *others[3];
} code_origin;

int dladdr(const void *address, code_origin *origin);
unsigned long getauxval(unsigned long kind);
long syscall(long number, ...);

#if !defined(__x86_64__)
enum { SYS_OPENAT = 56, SYS_CLOSE = 57, SYS_FSTAT = 80, SYS_READ = 63 };
enum { SYS_PREAD = 67, SYS_MUNMAP = 215, SYS_MMAP = 222 };
enum { SYS_READLINKAT = 78, SYS_CLOCK_GETTIME = 113 };
#else
enum { SYS_OPENAT = 257, SYS_CLOSE = 3, SYS_FSTAT = 5, SYS_READ = 0 };
enum { SYS_PREAD = 17, SYS_MUNMAP = 11, SYS_MMAP = 9 };
enum { SYS_READLINKAT = 267, SYS_CLOCK_GETTIME = 228 };
#endif
enum { AT_FDCWD = -100, AT_EXECFN = 31, CLOCK_REALTIME = 0 };
enum { O_CLOEXEC = 0x80000, PROT_READ = 1, MAP_SHARED = 1 };
enum { SECOND = 1000000000, MAX_LINKS = 40 };

int64_t system_open(const char *path) {
  return syscall(SYS_OPENAT, AT_FDCWD, path, O_CLOEXEC);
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

static uint64_t in_nanoseconds(const uint64_t time[2]) {
  return time[0] * SECOND + time[1];
}

bool system_stamp(int64_t file, file_stamp *stamp) {
  // These words of `struct stat` are the same on all three processors.
  enum { SIZE = 6, MTIME = 11, CTIME = 13, WORDS = 18 };
  uint64_t status[WORDS] = {0};
  long result = syscall(SYS_FSTAT, file, status);
  *stamp = (file_stamp){status[SIZE], in_nanoseconds(&status[MTIME]),
                        in_nanoseconds(&status[CTIME])};
  return result == 0;
}

// A file's times follow the kernel's tick, or on some file systems whole
// seconds.
bool system_is_settled(const file_stamp *stamp) {
  uint64_t now[2] = {0};
  syscall(SYS_CLOCK_GETTIME, (long)CLOCK_REALTIME, now);
  uint64_t step = stamp->changed % SECOND ? SECOND / 50 : 2 * (uint64_t)SECOND;
  return in_nanoseconds(now) - stamp->changed > step;
}

bool system_find_line(const char *path, char line[MAX_PATH],
                      bool (*visit)(char *line, void *user), void *user) {
  long file = syscall(SYS_OPENAT, AT_FDCWD, path, O_CLOEXEC);
  bool is_found = false;
  char piece[1024];
  for (long count = 1, length = 0; file >= 0 && count > 0 && !is_found;) {
    count = syscall(SYS_READ, file, piece, sizeof piece);
    for (long i = 0; i < count && !is_found; ++i) {
      line[length] = piece[i] == '\n' ? (char)0 : piece[i];
      length = piece[i] == '\n' ? 0 : length + (length < MAX_PATH - 1);
      is_found = piece[i] == '\n' && visit(line, user);
    }
  }
  if (file >= 0)
    system_close(file);
  return is_found;
}

static uintptr_t take_address(const char **text) {
  uintptr_t address = 0;
  for (; (**text >= '0' && **text <= '9') || (**text >= 'a' && **text <= 'f');
       ++*text)
    address = 16 * address + (**text <= '9' ? **text - '0' : **text - 'a' + 10);
  ++*text;
  return address;
}

// A line of /proc/self/maps is "from-to ... /folder/file".
static bool maps_this_code(char *line, void *user) {
  (void)user;
  const char *at = line;
  uintptr_t own = (uintptr_t)maps_this_code;
  return take_address(&at) <= own && own < take_address(&at);
}

static bool find_own_mapping(char line[MAX_PATH]) {
  return system_find_line("/proc/self/maps", line, maps_this_code, NULL);
}

// Puts `name` in place of the last part of the path that starts at `path`.
static void rename_last(char *path, const char *limit, const char *name) {
  char *end = path;
  for (char *at = path; *at && *name != '/'; ++at)
    if (*at == '/')
      end = at + 1;
  while (*name && end < limit - 1)
    *end++ = *name++;
  *end = 0;
}

// The path that the loader was given, with so many links followed.
static bool find_own_link(char path[MAX_PATH], int32_t links) {
  code_origin origin = {0};
  dladdr(&onnxc_program.model, &origin);
  const char *slash = origin.path ? origin.path : "";
  while (*slash && *slash != '/')
    ++slash;
  // Of a program the loader has only argv[0], which may come from the PATH.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const char *given = *slash ? origin.path : (const char *)getauxval(AT_EXECFN);
  path[0] = 0;
  rename_last(path, path + MAX_PATH, given ? given : "");
  for (char target[MAX_PATH]; links > 0; --links) {
    long length =
        syscall(SYS_READLINKAT, AT_FDCWD, path, target, sizeof target - 1);
    if (length < 0)
      return false;
    target[length] = 0;
    rename_last(path, path + MAX_PATH, target);
  }
  return true;
}

const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place) {
  char *path = buffer;
  if (place == 0) {
    if (!find_own_mapping(buffer))
      return name;
    while (*path && *path != '/')
      ++path;
  } else if (place > MAX_LINKS || !find_own_link(buffer, place - 1)) {
    return NULL;
  }
  rename_last(path, buffer + MAX_PATH, name);
  return path;
}
