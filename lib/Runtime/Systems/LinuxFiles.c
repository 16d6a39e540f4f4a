// Files, on Linux. These go straight to the kernel, and so need little
// more of the C library.

#include "Linux.h"
#include "Support.h"

int dladdr(const void *address, code_origin *origin);

int munmap(const void *memory, size_t bytes);

// On 32-bit Arm these are the forms for large files.
enum {
  SYS_CLOSE = BY_PORT(3, 6, 57),
  SYS_FSTAT = BY_PORT(5, 197, 80),
  SYS_MMAP = BY_PORT(9, 192, 222),
  SYS_OPENAT = BY_PORT(257, 322, 56),
  SYS_PREAD = BY_PORT(17, 180, 67),
  SYS_READ = BY_PORT(0, 3, 63),
  SYS_READLINKAT = BY_PORT(267, 332, 78),
  O_LARGEFILE = BY_PORT(0, 0x20000, 0),
};
enum { AT_FDCWD = -100, AT_EXECFN = 31, CLOCK_REALTIME = 0 };
enum { O_CLOEXEC = 0x80000, PROT_READ = 1, MAP_SHARED = 1, MAX_LINKS = 40 };

int64_t system_open(const char *path) {
  return syscall(SYS_OPENAT, AT_FDCWD, path, O_CLOEXEC | O_LARGEFILE);
}

void system_close(int64_t file) { syscall(SYS_CLOSE, (long)file); }

bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  for (uint64_t done = 0; done < bytes;) {
    uint64_t at = offset + done;
    // On 32-bit Arm the offset is in the fifth and sixth word.
    long count =
        syscall(SYS_PREAD, (long)file, (char *)to + done,
                (size_t)(bytes - done), (long)at, (long)at, (long)(at >> 32));
    if (count <= 0)
      return false;
    done += count;
  }
  return true;
}

const char *system_map(int64_t file, uint64_t bytes) {
  long address = bytes > SIZE_MAX
                     ? -1
                     : syscall(SYS_MMAP, NULL, (size_t)bytes, (long)PROT_READ,
                               (long)MAP_SHARED, (long)file, 0L);
  return address == -1
             ? NULL
             : (const char *)address; // NOLINT(performance-no-int-to-ptr)
}

void system_unmap(const char *memory, uint64_t bytes) { munmap(memory, bytes); }

typedef struct file_status { // struct stat
  uint64_t before[6], size, between[2];
  unsigned long read[2], written[2], changed[2]; // Seconds and nanoseconds.
  uint64_t after[3];
} file_status;

static uint64_t in_nanoseconds(const unsigned long time[2]) {
  return (uint64_t)time[0] * SECOND + time[1];
}

bool system_stamp(int64_t file, file_stamp *stamp) {
  file_status status = {0};
  long result = syscall(SYS_FSTAT, (long)file, &status);
  *stamp = (file_stamp){status.size, in_nanoseconds(status.written),
                        in_nanoseconds(status.changed)};
  return result == 0;
}

uint64_t system_file_time(void) { return read_clock(CLOCK_REALTIME); }

bool find_line(const char *path, char line[MAX_PATH],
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
  return find_line("/proc/self/maps", line, maps_this_code, NULL);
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
