// Files on macOS and iOS.

#include "Support.h"

typedef struct file_status { // struct stat
  uint64_t before[6];
  uint64_t written[2], changed[2], created[2]; // Seconds and nanoseconds.
  uint64_t size;
  uint64_t after[5];
} file_status;

// On x86-64 the plain name is that of a function with an older struct.
#ifdef __x86_64__
int fstat(int file, file_status *status) __asm__("_fstat$INODE64");
#else
int fstat(int file, file_status *status);
#endif
int close(int file);
int dladdr(const void *address, code_origin *origin);
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           int64_t offset);
int munmap(const void *memory, size_t bytes);
int open(const char *path, int flags, ...);
long pread(int file, void *to, size_t bytes, int64_t offset);
long readlink(const char *path, char *target, size_t capacity);

int64_t system_open(const char *path) {
  enum { O_CLOEXEC = 0x1000000 };
  return open(path, O_CLOEXEC);
}

void system_close(int64_t file) { close((int)file); }

bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  enum { PIECE = 1 << 30 };
  for (uint64_t done = 0; done < bytes;) {
    long count = pread((int)file, (char *)to + done,
                       bytes - done < PIECE ? bytes - done : PIECE,
                       (int64_t)(offset + done));
    if (count <= 0)
      return false;
    done += count;
  }
  return true;
}

const char *system_map(int64_t file, uint64_t bytes) {
  enum { PROT_READ = 1, MAP_SHARED = 1 };
  const char *memory = mmap(NULL, bytes, PROT_READ, MAP_SHARED, (int)file, 0);
  return (intptr_t)memory == -1 ? NULL : memory;
}

void *system_take_pages(size_t bytes, bool is_sparse) {
  enum { PROT_READ_WRITE = 3, MAP_PRIVATE = 2, MAP_ANON = 0x1000 };
  (void)is_sparse;
  void *memory =
      mmap(NULL, bytes, PROT_READ_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return (intptr_t)memory == -1 ? NULL : memory;
}

void system_unmap(const char *memory, uint64_t bytes) { munmap(memory, bytes); }

bool system_stamp(int64_t file, file_stamp *stamp) {
  enum { SECOND = 1000000000 };
  file_status status = {0};
  int result = fstat((int)file, &status);
  *stamp =
      (file_stamp){status.size, status.written[0] * SECOND + status.written[1],
                   status.changed[0] * SECOND + status.changed[1]};
  return result == 0;
}

// Follows at most so many links, and returns how many there were.
static int32_t follow_links(char path[MAX_PATH], int32_t most) {
  char target[MAX_PATH];
  int32_t count = 0;
  for (; count < most; ++count) {
    long length = readlink(path, target, sizeof target - 1);
    if (length < 0)
      break;
    target[length] = 0;
    rename_last(path, path + MAX_PATH, target);
  }
  return count;
}

const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place) {
  enum { MAX_LINKS = 32 };
  code_origin origin = {0};
  dladdr(&onnxc_program, &origin);
  buffer[0] = 0;
  rename_last(buffer, buffer + MAX_PATH, origin.path ? origin.path : "");
  int32_t links = follow_links(buffer, place == 0 ? MAX_LINKS : place - 1);
  if (place > MAX_LINKS || links < place - 1)
    return NULL;
  rename_last(buffer, buffer + MAX_PATH, name);
  return buffer;
}
