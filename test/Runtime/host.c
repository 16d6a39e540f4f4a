// Contexts inside programs that fork, take signals, share a context by mistake
// or are confined. Its argument names the part to run. It is linked with
// busy.onnxtxt, and with --wrap for each function at the end of this file.

#define _GNU_SOURCE // NOLINT(*-reserved-identifier,*-identifier-naming)

#include "busy.h"
#include "check.h"

#include <dirent.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 300, WIDTH = BUSY_IN_X_DIM1, THREADS = 3 };
static float x[ROWS * WIDTH], expected[ROWS * WIDTH];

static onnxc_context *create(int32_t threads, onnxc_executor *pool) {
  onnxc_options options = onnxc_default_options();
  options.threads = threads;
  options.executor = pool;
  onnxc_context *context = NULL;
  CHECK(onnxc_create(busy_model(), &options, &context) == ONNXC_OK);
  return context;
}

static onnxc_status run(onnxc_context *context, float *y) {
  onnxc_value text = onnxc_output(NULL, 0);
  return busy_run(context, ROWS, x, y, &text);
}

static void *run_and_compare(void *context) {
  float y[ROWS * WIDTH];
  CHECK(onnxc_rewind(context, 0) == ONNXC_OK && run(context, y) == ONNXC_OK);
  for (int i = 0; i < ROWS * WIDTH; ++i)
    CHECK(y[i] == expected[i]);
  return NULL;
}

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  CHECK(tasks);
  int count = 0;
  for (struct dirent *task = readdir(tasks); task; task = readdir(tasks))
    count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

//===--- A run that another thread is in the middle of --------------------===//

static sem_t has_paused, may_resume;

static void pause_once(void *context, const onnxc_event *event) {
  (void)event;
  onnxc_trace(context, NULL, NULL);
  sem_post(&has_paused);
  sem_wait(&may_resume);
}

static pthread_t begin_run(onnxc_context *context) {
  pthread_t thread = 0;
  CHECK(!sem_init(&has_paused, 0, 0) && !sem_init(&may_resume, 0, 0));
  onnxc_trace(context, pause_once, context);
  CHECK(!pthread_create(&thread, NULL, run_and_compare, context));
  sem_wait(&has_paused);
  return thread;
}

static void end_run(pthread_t thread) {
  sem_post(&may_resume);
  pthread_join(thread, NULL);
}

static void sharing(void) {
  static float y[ROWS * WIDTH];
  char saved[64];
  size_t bytes = 0;
  uint64_t needed = 0;
  const int64_t shape[] = {1, WIDTH};
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, x);
  onnxc_context *context = create(THREADS, NULL);
  CHECK(onnxc_save_state(context, saved, sizeof saved, &bytes) == ONNXC_OK);

  pthread_t other = begin_run(context);
  CHECK(run(context, y) == ONNXC_BUSY);
  CHECK(onnxc_measure(context, &input, NULL, &needed) == ONNXC_BUSY);
  CHECK(onnxc_memory_needed(context, &input, &needed) == ONNXC_BUSY);
  CHECK(onnxc_rewind(context, 0) == ONNXC_BUSY);
  CHECK(onnxc_save_state(context, NULL, 0, &bytes) == ONNXC_BUSY);
  CHECK(onnxc_restore_state(context, saved, bytes) == ONNXC_BUSY);
  end_run(other);
  CHECK(strstr(onnxc_message(context), "in use by another call"));
  run_and_compare(context);
  CHECK(!*onnxc_message(context));
  onnxc_destroy(context);
}

//===--- Forks ------------------------------------------------------------===//

static void in_child(void (*act)(onnxc_context *), onnxc_context *context) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    act(context);
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void replace(onnxc_context *context) {
  onnxc_context *own = create(THREADS, NULL);
  onnxc_destroy(context);
  run_and_compare(own);
  onnxc_destroy(own);
}

static void use(onnxc_context *context) {
  run_and_compare(context);
  CHECK(count_threads() == THREADS);
  run_and_compare(context);
  in_child(replace, context);
  onnxc_destroy(context);
}

static void forks(void) {
  onnxc_executor *pools[2] = {NULL};
  CHECK(onnxc_create_pool(busy_model(), THREADS, &pools[1]) == ONNXC_OK);
  for (int i = 0; i < 2; ++i) {
    onnxc_context *context = create(THREADS, pools[i]);
    run_and_compare(context);
    in_child(use, context);
    in_child(replace, context);
    pthread_t other = begin_run(context);
    in_child(use, context);
    in_child(replace, context);
    end_run(other);
    onnxc_destroy(context);
  }
  onnxc_destroy_pool(busy_model(), pools[1]);
}

//===--- Signals ----------------------------------------------------------===//

// A thread that did not block one of them would take it, and end the process.
static void signals(void) {
  onnxc_context *context = create(THREADS, NULL);
  run_and_compare(context);
  const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGRTMIN + 1};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i) {
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    CHECK(!sigismember(&before, numbers[i]));
    int taken = 0;
    CHECK(!kill(getpid(), numbers[i]));
    run_and_compare(context);
    CHECK(!sigwait(&set, &taken) && taken == numbers[i]);
  }
  onnxc_destroy(context);
}

//===--- Another system ---------------------------------------------------===//

// It has 64 CPUs and pages of 16 KiB, and its root is the current folder.
static bool pretends;
static size_t advised_bytes;

static void print_default_threads(void) {
  pretends = true;
  onnxc_context *context = create(0, NULL);
  printf("%d\n", count_threads());
  onnxc_destroy(context);
}

static void pages(void) {
  pretends = true;
  onnxc_context *context = create(1, NULL);
  const int64_t rows = 1 << 16, shape[] = {rows, WIDTH};
  float *large = calloc(rows * WIDTH, sizeof(float));
  onnxc_value input = onnxc_input(ONNXC_FLOAT, 2, shape, large);
  onnxc_value outputs[] = {onnxc_output(NULL, 0), onnxc_output(NULL, 0)};
  CHECK(onnxc_run(context, &input, outputs) == ONNXC_OK);
  // A huge page there has 32 MiB, which the arena fills, and the 16 MiB of
  // output do not.
  CHECK(advised_bytes >> 20 == 32);
  free(large);
  onnxc_destroy(context);
}

// The linker chooses these names.
// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming,*-internal-linkage)
long __real_syscall(long number, ...);
unsigned long __real_getauxval(unsigned long kind);
int __real_madvise(void *memory, size_t bytes, int advice);

long __wrap_syscall(long number, ...) {
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; ++i)
    words[i] = va_arg(arguments, long);
  va_end(arguments);
  words[1] += pretends && number == SYS_openat; // Past the leading slash.
  return __real_syscall(number, words[0], words[1], words[2], words[3],
                        words[4], words[5]);
}

int __wrap_sched_getaffinity(int process, size_t bytes, void *mask) {
  (void)process;
  memset(mask, 0, bytes);
  memset(mask, 0xff, 64 / 8);
  return 0;
}

unsigned long __wrap_getauxval(unsigned long kind) {
  return pretends && kind == AT_PAGESZ ? 16 << 10 : __real_getauxval(kind);
}

int __wrap_madvise(void *memory, size_t bytes, int advice) {
  advised_bytes += bytes;
  return __real_madvise(memory, bytes, advice);
}
// NOLINTEND(*-reserved-identifier,*-identifier-naming,*-internal-linkage)

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int i = 0; i < ROWS * WIDTH; ++i)
    x[i] = (float)(i % 7) / 8;
  onnxc_context *context = create(1, NULL);
  CHECK(run(context, expected) == ONNXC_OK);
  onnxc_destroy(context);

  if (strcmp(argv[1], "sharing") == 0)
    sharing();
  else if (strcmp(argv[1], "forks") == 0)
    forks();
  else if (strcmp(argv[1], "signals") == 0)
    signals();
  else if (strcmp(argv[1], "pages") == 0)
    pages();
  else
    print_default_threads();
  return 0;
}
