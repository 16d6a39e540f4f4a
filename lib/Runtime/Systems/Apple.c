// Time, threads and the processor on macOS and iOS. libSystem is
// declared here rather than included, so that building an artifact needs no
// SDK. lib/Artifact/Platforms/Apple.cpp lists the same functions.

#include "Runtime.h"
#include "Support.h"

typedef uint32_t mach_port;
extern mach_port mach_task_self_;

void arc4random_buf(void *to, size_t bytes);
uint64_t clock_gettime_nsec_np(int clock);
int getpid(void);
int pthread_create(uintptr_t *thread, const void *attributes,
                   void *(*entry)(void *), void *argument);
int pthread_join(uintptr_t thread, void **result);
mach_port pthread_mach_thread_np(uintptr_t thread);
uintptr_t pthread_self(void);
int pthread_sigmask(int how, const uint32_t *set, uint32_t *old);
int sched_yield(void);
int semaphore_create(mach_port task, mach_port *semaphore, int policy,
                     int count);
int semaphore_destroy(mach_port task, mach_port semaphore);
int semaphore_signal(mach_port semaphore);
int semaphore_wait(mach_port semaphore);
int sysctlbyname(const char *name, void *value, size_t *bytes, void *new_value,
                 size_t new_bytes);

uint64_t system_nanoseconds(void) {
  enum { CLOCK_UPTIME_RAW = 8 };
  return clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
}

uint64_t system_file_time(void) {
  enum { CLOCK_REALTIME = 0 };
  return clock_gettime_nsec_np(CLOCK_REALTIME);
}

uint64_t system_entropy(void) {
  uint64_t bits = 0;
  arc4random_buf(&bits, sizeof bits);
  return bits;
}

// Zero if this version of the system has no such value.
static int32_t ask(const char *name) {
  int32_t value = 0;
  size_t bytes = sizeof value;
  return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 ? value : 0;
}

// Where there are two kinds of core, only the fast ones.
int32_t system_cpu_count(void) {
  int32_t count = ask("hw.perflevel0.logicalcpu");
  count = count > 0 ? count : ask("hw.activecpu");
  return count > 0 ? count : 1;
}

bool system_has_extension(const onnxc_need *need) {
  static const struct {
    const char *feature, *name;
  } known[] = {
#ifdef __x86_64__
      // The system begins to save these registers when a thread first uses one.
      {"avx512f", "hw.optional.avx512f"},
#else
      {"bf16", "hw.optional.arm.FEAT_BF16"},
      {"complxnum", "hw.optional.arm.FEAT_FCMA"},
      {"cssc", "hw.optional.arm.FEAT_CSSC"},
      {"dotprod", "hw.optional.arm.FEAT_DotProd"},
      {"fp16fml", "hw.optional.arm.FEAT_FHM"},
      {"fptoint", "hw.optional.arm.FEAT_FRINTTS"},
      {"fullfp16", "hw.optional.arm.FEAT_FP16"},
      {"i8mm", "hw.optional.arm.FEAT_I8MM"},
      {"rdm", "hw.optional.arm.FEAT_RDM"},
      {"sha3", "hw.optional.arm.FEAT_SHA3"},
#endif
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; ++i)
    if (is_need_of(need, known[i].feature))
      return ask(known[i].name) > 0;
  return false;
}

static thread_id id_of(uintptr_t thread) {
  return (thread_id)getpid() << 32 | pthread_mach_thread_np(thread);
}

thread_id system_this_thread(void) { return id_of(pthread_self()); }

bool system_has_thread(thread_id thread) { return thread >> 32 == getpid(); }

// A new thread inherits the mask, in which signal n is bit n - 1.
thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument) {
  enum { SIG_BLOCK = 1, SIG_SETMASK = 3 };
  enum { SIGILL = 4, SIGTRAP, SIGFPE = 8, SIGBUS = 10, SIGSEGV, SIGSYS };
  mach_port semaphore = 0;
  if (semaphore_create(mach_task_self_, &semaphore, 0, 0) != 0)
    return 0;
  thread->signal = semaphore;
  uint32_t faults = 1 << SIGILL | 1 << SIGTRAP | 1 << SIGFPE | 1 << SIGBUS |
                    1 << SIGSEGV | 1 << SIGSYS,
           blocked = ~(faults >> 1), saved = 0;
  pthread_sigmask(SIG_BLOCK, &blocked, &saved);
  int failure = pthread_create(&thread->handle, NULL, entry, argument);
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  if (failure)
    semaphore_destroy(mach_task_self_, semaphore);
  return failure ? 0 : id_of(thread->handle);
}

void system_join_thread(system_thread *thread) {
  pthread_join(thread->handle, NULL);
  semaphore_destroy(mach_task_self_, (mach_port)thread->signal);
}

void system_yield(void) { sched_yield(); }

// Waiting on a word is a private interface before macOS 14.4.
void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected) {
  if (*word == expected)
    semaphore_wait((mach_port)self->signal);
}

void system_wake(system_thread *thread, _Atomic uint32_t *word) {
  (void)word;
  semaphore_signal((mach_port)thread->signal);
}
