// Memory, time, threads and the processor on Windows.

#include "Windows.h"

#include "Runtime.h"
#include "Support.h"

KERNEL32 HANDLE CreateEventW(void *security, BOOL stays_set, BOOL is_set,
                             const WCHAR *name);
KERNEL32 HANDLE CreateThread(void *security, size_t stack_bytes,
                             void *(*entry)(void *), void *argument,
                             DWORD flags, DWORD *id);
KERNEL32 HANDLE GetCurrentProcess(void);
KERNEL32 DWORD GetCurrentThreadId(void);
KERNEL32 void *GetProcAddress(void *library, const char *name);
KERNEL32 BOOL GetProcessAffinityMask(HANDLE process, uint64_t *own,
                                     uint64_t *all);
KERNEL32 HANDLE GetProcessHeap(void);
KERNEL32 void *HeapAlloc(HANDLE heap, DWORD flags, size_t bytes);
KERNEL32 BOOL HeapFree(HANDLE heap, DWORD flags, void *memory);
KERNEL32 BOOL IsProcessorFeaturePresent(DWORD feature);
KERNEL32 void *LoadLibraryExA(const char *name, HANDLE file, DWORD flags);
KERNEL32 BOOL QueryPerformanceCounter(uint64_t *ticks);
KERNEL32 BOOL QueryPerformanceFrequency(uint64_t *ticks_per_second);
KERNEL32 BOOL SetEvent(HANDLE event);
KERNEL32 BOOL SwitchToThread(void);
KERNEL32 BOOL VirtualUnlock(const void *memory, size_t bytes);
KERNEL32 DWORD WaitForSingleObject(HANDLE object, DWORD milliseconds);

static const DWORD forever = UINT32_MAX;

// The address that the heap gave lies before the aligned one.
static void *allocate_aligned(void *user, size_t bytes, size_t alignment) {
  (void)user;
  size_t padded = bytes + alignment + sizeof(void *);
  char *given = padded < bytes ? NULL : HeapAlloc(GetProcessHeap(), 0, padded);
  if (!given)
    return NULL;
  char *memory = __builtin_align_up(given + sizeof(void *), alignment);
  copy_bytes(memory - sizeof given, (const void *)&given, sizeof given);
  return memory;
}

static void release_aligned(void *user, void *memory) {
  (void)user;
  if (memory)
    HeapFree(GetProcessHeap(), 0, ((void **)memory)[-1]);
}

const onnxc_allocator system_allocator = {allocate_aligned, release_aligned,
                                          NULL};

uint64_t system_nanoseconds(void) {
  enum { SECOND = 1000000000 };
  uint64_t ticks = 0, rate = 1;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks / rate * SECOND + ticks % rate * SECOND / rate;
}

// kernel32 has no random numbers. No two threads of a machine have one id, and
// the count tells apart the calls within a tick.
uint64_t system_entropy(void) {
  static _Atomic uint64_t calls;
  return system_nanoseconds() + system_file_time() +
         ((uint64_t)GetCurrentThreadId() << 40) +
         ++calls * UINT64_C(0x9E3779B97F4A7C15);
}

// Those of the process's group, of which a larger machine has several. The mask
// is empty if the process has threads in more than one.
int32_t system_cpu_count(void) {
  uint64_t own = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own ? __builtin_popcountll(own) : 64;
}

#ifdef __x86_64__

// A program need not ask for AMX.
bool system_has_extension(const onnxc_need *need) {
  return need->word == ONNXC_PERMISSION_WORD;
}

#else

// Windows cannot be asked for some extensions. A later one that no processor
// has without them stands for those.
bool system_has_extension(const onnxc_need *need) {
  static const struct {
    const char *feature;
    DWORD number;
  } known[] = {{"dotprod", 43},    {"rdm", 43},     {"fullfp16", 43},
               {"complxnum", 44},  {"sve", 46},     {"sve2", 47},
               {"sve2p1", 48},     {"sha3", 64},    {"i8mm", 66},
               {"sve-b16b16", 54}, {"fp16fml", 66}, {"fptoint", 66},
               {"bf16", 68}};
  for (size_t i = 0; i < sizeof known / sizeof *known; ++i)
    if (is_need_of(need, known[i].feature))
      return IsProcessorFeaturePresent(known[i].number);
  return false;
}

#endif

thread_id system_start_thread(system_thread *thread, void *(*entry)(void *),
                              void *argument) {
  DWORD id = 0;
  thread->signal = CreateEventW(NULL, false, false, NULL);
  if (!thread->signal)
    return 0;
  thread->handle = CreateThread(NULL, 0, entry, argument, 0, &id);
  if (!thread->handle)
    CloseHandle(thread->signal);
  return thread->handle ? id : 0;
}

void system_join_thread(system_thread *thread) {
  WaitForSingleObject(thread->handle, forever);
  CloseHandle(thread->handle);
  CloseHandle(thread->signal);
}

thread_id system_this_thread(void) { return GetCurrentThreadId(); }

// There is no fork.
bool system_has_thread(thread_id thread) {
  (void)thread;
  return true;
}

void system_yield(void) { SwitchToThread(); }

// An event stays set until its thread has woken, so none is missed.
void system_wait(system_thread *self, _Atomic uint32_t *word,
                 uint32_t expected) {
  if (*word == expected)
    WaitForSingleObject(self->signal, forever);
}

void system_wake(system_thread *thread, _Atomic uint32_t *word) {
  (void)word;
  SetEvent(thread->signal);
}

const char system_gpu_driver_name[] = "nvcuda.dll";

// The usual search would also take a file of that name in the current folder.
void *system_load_gpu_driver(void) {
  enum { SEARCH_SYSTEM32 = 0x800 };
  return LoadLibraryExA(system_gpu_driver_name, 0, SEARCH_SYSTEM32);
}

void *system_find_symbol(void *library, const char *name) {
  return GetProcAddress(library, name);
}

// Unlocking pages that are not locked takes them out of the working set.
void system_evict(const void *memory, uint64_t bytes) {
  VirtualUnlock(memory, bytes);
}
