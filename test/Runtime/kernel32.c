/* The memory, threads and clock of Windows, made of Linux's C library.
 * test/Models/rehosted.py binds `Name` to `shim_Name`. */

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(misc-unused-parameters): the signatures are Windows's. */

void *shim_GetProcessHeap(void) { return NULL; }
void *shim_HeapAlloc(void *heap, uint32_t flags, size_t bytes) {
  return malloc(bytes);
}
void shim_HeapFree(void *heap, uint32_t flags, void *memory) { free(memory); }

/* It has the dot product, and no more. */
int shim_IsProcessorFeaturePresent(uint32_t feature) { return feature == 43; }

void shim_QueryPerformanceCounter(int64_t *ticks) { *ticks = clock(); }
void shim_QueryPerformanceFrequency(int64_t *rate) { *rate = CLOCKS_PER_SEC; }

typedef struct object {
  pthread_t thread;
  sem_t event;
} object;

object *shim_CreateEventW(void) {
  object *made = calloc(1, sizeof *made);
  sem_init(&made->event, 0, 0);
  return made;
}

object *shim_CreateThread(void *security, size_t stack, void *(*entry)(void *),
                          void *argument, uint32_t flags, uint32_t *id) {
  object *made = calloc(1, sizeof *made);
  *id = pthread_create(&made->thread, NULL, entry, argument) == 0;
  return made;
}

int shim_WaitForSingleObject(object *it) {
  return it->thread ? pthread_join(it->thread, NULL) : sem_wait(&it->event);
}
void shim_SetEvent(object *it) { sem_post(&it->event); }
void shim_CloseHandle(object *it) { free(it); }
int shim_GetCurrentThreadId(void) { return (int)syscall(SYS_gettid); }
void shim_SwitchToThread(void) { sched_yield(); }

/* NOLINTEND(misc-unused-parameters) */
