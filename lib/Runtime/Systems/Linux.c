// Memory, time, threads and the processor on Linux.

#include "Linux.h"

// As large as any C library's sigset_t. Signal n is bit n - 1.
typedef struct signal_set {
  uint64_t words[16];
} signal_set;

int clock_getres(int clock, struct timespec *resolution);
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
int madvise(void *memory, size_t bytes, int advice);
// On 32-bit Arm the offset is the first of the three words in glibc, and the
// other two in musl.
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           long first, long second, long third);
int pthread_create(uintptr_t *thread, const void *attributes,
                   void *(*entry)(void *), void *argument);
int pthread_getcpuclockid(uintptr_t thread, int *clock);
int pthread_join(uintptr_t thread, void **result);
uintptr_t pthread_self(void);
int pthread_sigmask(int how, const signal_set *set, signal_set *old);
int sched_yield(void);

enum {
  AT_PAGESZ = 6,
  CLOCK_MONOTONIC = 1,
  GRND_NONBLOCK = 1,
  MADV_HUGEPAGE = 14,
  MADV_NOHUGEPAGE = 15,
  MADV_PAGEOUT = 21,
  MAP_PRIVATE_ANONYMOUS = 0x22,
  PROT_READ_WRITE = 3,
  RTLD_NOW = 2,
  SIG_BLOCK = 0,
  SIG_SETMASK = 2,
  SYS_FUTEX = BY_PORT(202, 240, 98),
  SYS_GETRANDOM = BY_PORT(318, 384, 278),
  FUTEX_WAIT_PRIVATE = 128,
  FUTEX_WAKE_PRIVATE = 129,
};

enum { SIGILL = 4, SIGTRAP, SIGBUS = 7, SIGFPE, SIGSEGV = 11, SIGSYS = 31 };

// Huge pages spare a large arena most of its page faults and TLB misses. One is
// as large as all that a page of the page table maps, and must be aligned.
void *system_take_pages(size_t bytes, bool is_sparse) {
  size_t page = getauxval(AT_PAGESZ), huge_page = page / sizeof(void *) * page;
  size_t slack = bytes >= huge_page ? huge_page : 0;
  bytes = __builtin_align_up(bytes, page);
  // Sanitizers would miss a raw system call, and take reused pages for shared.
  char *start = mmap(NULL, bytes + slack, PROT_READ_WRITE,
                     MAP_PRIVATE_ANONYMOUS, -1, 0, 0, 0);
  if ((intptr_t)start == -1)
    return NULL;
  if (slack == 0)
    return start;
  char *aligned = __builtin_align_up(start, huge_page);
  if (aligned > start)
    system_unmap(start, aligned - start);
  system_unmap(aligned + bytes, start + slack - aligned);
  madvise(aligned, bytes, is_sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return aligned;
}

uint64_t system_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }

// The time and the thread serve where a sandbox refuses the call.
uint64_t system_entropy(void) {
  uint64_t bits = 0;
  if (syscall(SYS_GETRANDOM, &bits, sizeof bits, GRND_NONBLOCK) > 0)
    return bits;
  return system_nanoseconds() ^ (uint64_t)system_this_thread() << 32;
}

#ifdef __x86_64__

// A process may use AMX only after it has asked. That enlarges its signal
// frames, so only an artifact that has such kernels asks.
bool system_has_extension(const onnxc_need *need) {
  enum { SYS_ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return need->word == ONNXC_PERMISSION_WORD &&
         syscall(SYS_ARCH_PRCTL, (long)REQUEST_PERMISSION, (long)TILE_DATA) ==
             0;
}

#else

// The words are the two of the auxiliary vector, and then RISC-V's probe.
bool system_has_extension(const onnxc_need *need) {
  enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
#ifdef __riscv
  // Before Linux 6.4 there is no way to ask, and the word of --cpu is taken.
  enum { SYS_RISCV_HWPROBE = 258, KEY_EXTENSIONS = 4 };
  uint64_t probe[] = {KEY_EXTENSIONS, 0};
  if (need->word == 2)
    return syscall(SYS_RISCV_HWPROBE, probe, 1L, 0L, NULL, 0L) != 0 ||
           probe[1] >> need->bit & 1;
#endif
  return getauxval(need->word == 0 ? AT_HWCAP : AT_HWCAP2) >> need->bit & 1;
}

#endif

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
  return clock_getres((int)thread, &resolution) == 0 ||
         clock_getres((int)system_this_thread(), &resolution) != 0;
}

// A new thread inherits the mask. If it blocked the signal of its own fault,
// that would kill the process without a call of the host's handler.
thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument) {
  uint64_t faults = 1 << SIGILL | 1 << SIGTRAP | 1 << SIGBUS | 1 << SIGFPE |
                    1 << SIGSEGV | UINT64_C(1) << SIGSYS;
  signal_set blocked = {{~(faults >> 1)}}, saved;
  pthread_sigmask(SIG_BLOCK, &blocked, &saved);
  bool has_started =
      pthread_create(&thread->handle, NULL, entry, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return has_started ? id_of(thread->handle) : 0;
}

void system_join_thread(system_thread *thread) {
  pthread_join(thread->handle, NULL);
}

void system_yield(void) { sched_yield(); }

void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected) {
  (void)self;
  syscall(SYS_FUTEX, word, FUTEX_WAIT_PRIVATE, expected, NULL);
}

void system_wake(system_thread *thread, _Atomic uint32_t *word) {
  (void)thread;
  syscall(SYS_FUTEX, word, FUTEX_WAKE_PRIVATE, 1);
}

const char system_gpu_driver_name[] = "libcuda.so.1";

void *system_load_gpu_driver(void) {
  return dlopen(system_gpu_driver_name, RTLD_NOW);
}

void *system_find_symbol(void *library, const char *name) {
  return dlsym(library, name);
}

void system_evict(const void *memory, uint64_t bytes) {
  uint64_t before = (uintptr_t)memory % getauxval(AT_PAGESZ);
  madvise((char *)memory - before, before + bytes, MADV_PAGEOUT);
}
