// What the runtime needs from Linux. The C library is declared here
// rather than included, so that building an artifact needs no system headers.
// lib/Artifact/Link.cpp lists the same functions, with their symbol versions.

#include "System.h"

struct timespec {
  long seconds, nanoseconds;
};

// As large as the C library's sigset_t. Signal n is bit n - 1.
typedef struct signal_set {
  uint64_t words[16];
} signal_set;

int clock_getres(int clock, struct timespec *resolution);
int clock_gettime(int clock, struct timespec *time);
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
void free(void *memory);
void freelocale(void *locale);
unsigned long getauxval(unsigned long kind);
int madvise(void *memory, size_t bytes, int advice);
void *newlocale(int categories, const char *name, void *base);
int posix_memalign(void **memory, size_t alignment, size_t bytes);
int pthread_create(uintptr_t *thread, const void *attributes,
                   void *(*entry)(void *), void *argument);
int pthread_getcpuclockid(uintptr_t thread, int *clock);
int pthread_join(uintptr_t thread, void **result);
uintptr_t pthread_self(void);
int pthread_sigmask(int how, const signal_set *set, signal_set *old);
int sched_yield(void);
int snprintf(char *text, size_t bytes, const char *format, ...);
double strtod(const char *text, char **end);
long syscall(long number, ...);
void *uselocale(void *locale);

enum {
  AT_PAGESZ = 6,
  CLOCK_MONOTONIC = 1,
  GRND_NONBLOCK = 1,
  MADV_HUGEPAGE = 14,
  MADV_PAGEOUT = 21,
  RTLD_NOW = 2,
  SIG_BLOCK = 0,
  SIG_SETMASK = 2,
#if defined(__x86_64__)
  SYS_FUTEX = 202,
  SYS_GETRANDOM = 318,
#else
  SYS_FUTEX = 98,
  SYS_GETRANDOM = 278,
#endif
  FUTEX_WAIT_PRIVATE = 128,
  FUTEX_WAKE_PRIVATE = 129,
};

enum { SIGILL = 4, SIGTRAP, SIGBUS = 7, SIGFPE, SIGSEGV = 11, SIGSYS = 31 };

// Huge pages spare a large arena most of its page faults and TLB misses. One is
// as large as all that a page of the page table maps.
static void *allocate_aligned(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory = NULL;
  size_t page = getauxval(AT_PAGESZ), huge_page = page / sizeof(void *) * page;
  bool huge = bytes >= huge_page;
  if (posix_memalign(&memory, huge ? huge_page : alignment, bytes) != 0)
    return NULL;
  if (huge)
    madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return memory;
}

static void release_aligned(void *user, void *memory) {
  (void)user;
  free(memory);
}

const onnxc_allocator system_allocator = {allocate_aligned, release_aligned,
                                          NULL};

uint64_t system_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.seconds * 1000000000 + now.nanoseconds;
}

// The time and the thread serve where a sandbox refuses the call.
uint64_t system_entropy(void) {
  uint64_t bits = 0;
  if (syscall(SYS_GETRANDOM, &bits, sizeof bits, GRND_NONBLOCK) > 0)
    return bits;
  return system_nanoseconds() ^ (uint64_t)system_this_thread() << 32;
}

// A thread's id is that of its CPU clock, which the C library knows without a
// system call, and which only the thread's own process can read.
static thread_id id_of(uintptr_t thread) {
  int clock = 0;
  pthread_getcpuclockid(thread, &clock);
  return clock;
}

thread_id system_this_thread(void) { return id_of(pthread_self()); }

// Where a sandbox hides all such clocks, no thread is taken for lost.
bool system_has_thread(thread_id thread) {
  struct timespec resolution;
  return clock_getres(thread, &resolution) == 0 ||
         clock_getres(system_this_thread(), &resolution) != 0;
}

// A new thread inherits the mask. If it blocked the signal of its own fault,
// that would kill the process without a call of the host's handler.
thread_id system_start_thread(uintptr_t *thread, void *(*entry)(void *),
                              void *argument) {
  uint64_t faults = 1 << SIGILL | 1 << SIGTRAP | 1 << SIGBUS | 1 << SIGFPE |
                    1 << SIGSEGV | UINT64_C(1) << SIGSYS;
  signal_set blocked = {{~(faults >> 1)}}, saved;
  pthread_sigmask(SIG_BLOCK, &blocked, &saved);
  bool has_started = pthread_create(thread, NULL, entry, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return has_started ? id_of(*thread) : 0;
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
  uint64_t before = (uintptr_t)memory % getauxval(AT_PAGESZ);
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
