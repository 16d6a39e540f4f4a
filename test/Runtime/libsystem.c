/* As much of Apple's libSystem as an artifact uses, made of Linux's C library.
 * test/Models/rehosted.py binds `_name` to `shim_name`. */

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

uint32_t shim_mach_task_self_ = 1;

void shim_arc4random_buf(void *to, size_t bytes) { getrandom(to, bytes, 0); }

uint64_t shim_clock_gettime_nsec_np(int clock) {
  struct timespec now;
  clock_gettime(clock == 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
  return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void *shim_mmap(void *address, size_t bytes, int protection, int flags,
                int file, long offset) {
  enum { APPLE_ANON = 0x1000 };
  if (flags & APPLE_ANON)
    flags = (flags & ~APPLE_ANON) | MAP_ANONYMOUS;
  return mmap(address, bytes, protection, flags, file, offset);
}

int shim_open(const char *path) { return open(path, O_RDONLY); }

int shim_fstat(int file, char status[144]) {
  struct stat own;
  int result = fstat(file, &own);
  memcpy(status + 48, &own.st_mtim, 16);
  memcpy(status + 64, &own.st_ctim, 16);
  memcpy(status + 96, &own.st_size, 8);
  return result;
}

uint32_t shim_pthread_mach_thread_np(pthread_t thread) {
  return (uint32_t)(thread >> 8);
}

int shim_pthread_sigmask(int how, const uint32_t *set, uint32_t *old) {
  if (old)
    *old = 0;
  return set && (how == 1 || how == 3) ? 0 : -1;
}

static sem_t semaphores[64];

int shim_semaphore_create(uint32_t task, uint32_t *name, int policy,
                          unsigned count) {
  static uint32_t made;
  *name = ++made;
  return task == 1 && policy == 0 ? sem_init(&semaphores[made], 0, count) : -1;
}
int shim_semaphore_destroy(uint32_t task, uint32_t name) {
  return task == 1 ? sem_destroy(&semaphores[name]) : -1;
}
int shim_semaphore_signal(uint32_t name) { return sem_post(&semaphores[name]); }
int shim_semaphore_wait(uint32_t name) { return sem_wait(&semaphores[name]); }

/* It is an M1: it has the dot product, and no bf16. */
int shim_sysctlbyname(const char *name, int32_t *value) {
  *value = strcmp(name, "hw.optional.arm.FEAT_DotProd") == 0;
  return *value ? 0 : -1;
}
