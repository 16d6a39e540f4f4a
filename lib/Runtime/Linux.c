// What the runtime needs from Linux. The C library is declared here
// rather than included, so that building an artifact needs no system headers.
// lib/Driver/Link.cpp lists the same functions, with their symbol versions.

#include "Runtime.h"

struct timespec {
  long seconds, nanoseconds;
};

int clock_gettime(int clock, struct timespec *time);
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
void free(void *memory);
void freelocale(void *locale);
int madvise(void *memory, size_t bytes, int advice);
void *newlocale(int categories, const char *name, void *base);
int posix_memalign(void **memory, size_t alignment, size_t bytes);
int pthread_create(uintptr_t *thread, const void *attributes,
                   void *(*entry)(void *), void *argument);
int pthread_join(uintptr_t thread, void **result);
int sched_getaffinity(int process, size_t bytes, void *mask);
int sched_yield(void);
int snprintf(char *text, size_t bytes, const char *format, ...);
double strtod(const char *text, char **end);
long syscall(long number, ...);
void *uselocale(void *locale);

enum {
  CLOCK_MONOTONIC = 1,
  MADV_HUGEPAGE = 14,
  MADV_PAGEOUT = 21,
  RTLD_NOW = 2,
  PAGE = 4096,
  HUGE_PAGE = 2 << 20,
#if defined(__x86_64__)
  SYS_FUTEX = 202,
#else
  SYS_FUTEX = 98,
#endif
  FUTEX_WAIT_PRIVATE = 128,
  FUTEX_WAKE_PRIVATE = 129,
};

// Huge pages spare a large arena most of its page faults and TLB misses.
static void *allocate_aligned(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory = NULL;
  bool huge = bytes >= HUGE_PAGE;
  if (posix_memalign(&memory, huge ? HUGE_PAGE : alignment, bytes) != 0)
    return NULL;
  if (huge)
    madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

static void release_aligned(void *user, void *memory) {
  (void)user;
  free(memory);
}

const onnxc_allocator system_allocator = {allocate_aligned, release_aligned,
                                          NULL};

int32_t system_cpu_count(void) {
  uint64_t mask[MAX_THREADS / 64];
  if (sched_getaffinity(0, sizeof mask, mask) != 0)
    return 1;
  int32_t count = 0;
  for (size_t i = 0; i < sizeof mask / sizeof *mask; ++i)
    count += __builtin_popcountll(mask[i]);
  return count;
}

uint64_t system_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.seconds * 1000000000 + now.nanoseconds;
}

bool system_start_thread(uintptr_t *thread, void *(*entry)(void *),
                         void *argument) {
  return pthread_create(thread, NULL, entry, argument) == 0;
}

void system_join_thread(uintptr_t thread) { pthread_join(thread, NULL); }

void system_yield(void) { sched_yield(); }

void system_wait(_Atomic uint32_t *word, uint32_t expected) {
  syscall(SYS_FUTEX, word, FUTEX_WAIT_PRIVATE, expected, NULL);
}

void system_wake(_Atomic uint32_t *word) {
  syscall(SYS_FUTEX, word, FUTEX_WAKE_PRIVATE, 1);
}

void *system_load_library(const char *name) { return dlopen(name, RTLD_NOW); }

void *system_find_symbol(void *library, const char *name) {
  return dlsym(library, name);
}

void system_evict(const void *memory, uint64_t bytes) {
  uint64_t before = (uintptr_t)memory % PAGE;
  madvise((char *)memory - before, before + bytes, MADV_PAGEOUT);
}

// The program may have chosen a decimal comma. Asking for no category gives the
// C locale, which is static, so this cannot fail.
static void *enter_c_locale(void) { return uselocale(newlocale(0, "C", NULL)); }
static void leave_c_locale(void *saved) { freelocale(uselocale(saved)); }

void system_format_real(char text[32], double value, int digits) {
  void *saved = enter_c_locale();
  snprintf(text, 32, "%.*g", digits, value);
  leave_c_locale(saved);
}

const char *system_parse_real(const char *text, double *value) {
  void *saved = enter_c_locale();
  char *end = NULL;
  *value = strtod(text, &end);
  leave_c_locale(saved);
  return end;
}
