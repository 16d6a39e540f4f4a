// Contexts under strain: many at once, many in a row, and with a system that
// refuses what they ask for. Its argument names the part to run. It is linked
// with busy.onnxtxt, and with --wrap=pthread_create.

#include "busy.h"
#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>

enum { ROWS = 300, WIDTH = BUSY_IN_X_DIM1, CALLERS = 8 };
static float x[ROWS * WIDTH], serial[ROWS * WIDTH];

static onnxc_options with_threads(int32_t threads) {
  onnxc_options options = onnxc_default_options();
  options.threads = threads;
  return options;
}

static onnxc_context *create(onnxc_options options) {
  onnxc_context *context = NULL;
  CHECK(onnxc_create(busy_model(), &options, &context) == ONNXC_OK);
  return context;
}

static onnxc_status run(onnxc_context *context, int64_t rows, float *y) {
  onnxc_value text = onnxc_output(NULL, 0);
  CHECK(onnxc_rewind(context, 0) == ONNXC_OK);
  return busy_run(context, rows, x, y, &text);
}

static void run_and_compare(onnxc_context *context, int64_t rows) {
  float y[ROWS * WIDTH];
  CHECK(run(context, rows, y) == ONNXC_OK);
  for (int64_t i = 0; i < rows * WIDTH; ++i)
    CHECK(y[i] == serial[i]);
}

//===--- Many at once -----------------------------------------------------===//

static void *call_repeatedly(void *options) {
  for (int life = 0; life < 3; ++life) {
    onnxc_context *context = create(*(onnxc_options *)options);
    for (int64_t rows = ROWS; rows > 20; rows -= 37)
      run_and_compare(context, rows);
    onnxc_destroy(context);
  }
  return NULL;
}

// Some work alone, some have a pool each, and some share one.
static void together(void) {
  onnxc_options kinds[] = {with_threads(1), with_threads(3), with_threads(0)};
  CHECK(onnxc_create_pool(busy_model(), 3, &kinds[2].executor) == ONNXC_OK);
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; ++i)
    CHECK(!pthread_create(&callers[i], NULL, call_repeatedly, &kinds[i % 3]));
  for (int i = 0; i < CALLERS; ++i)
    pthread_join(callers[i], NULL);
  onnxc_destroy_pool(busy_model(), kinds[2].executor);
}

//===--- Many in a row ----------------------------------------------------===//

typedef struct holdings {
  size_t heap_bytes, files, mappings;
} holdings;

// The stack of a thread that was not joined would be a mapping.
static holdings hold(void) {
  holdings now = {0};
  DIR *files = opendir("/proc/self/fd");
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(files && maps);
  while (readdir(files))
    ++now.files;
  for (int c = 0; c != EOF; c = fgetc(maps))
    now.mappings += c == '\n';
  closedir(files);
  fclose(maps);
  struct mallinfo2 heap = mallinfo2();
  now.heap_bytes = heap.uordblks + heap.hblkhd;
  return now;
}

// The first few times fill caches of the C library.
static void leaks_nothing(void (*act)(onnxc_context *), int times) {
  onnxc_context *context = create(with_threads(2));
  holdings before = {0};
  for (int i = -20; i < times; ++i) {
    if (i <= 0)
      before = hold();
    act(context);
  }
  holdings after = hold();
  CHECK(after.heap_bytes <= before.heap_bytes && after.files == before.files &&
        after.mappings <= before.mappings);
  onnxc_destroy(context);
}

static void run_once(onnxc_context *context) {
  static unsigned count;
  float y[3 * WIDTH];
  CHECK(run(context, 1 + count++ % 3, y) == ONNXC_OK);
}

static void live_once(onnxc_context *other) {
  (void)other;
  onnxc_context *context = create(with_threads(3));
  run_and_compare(context, ROWS);
  onnxc_destroy(context);
}

//===--- A system that refuses --------------------------------------------===//

// Of the requests for memory and threads, the one with this number fails.
static int requests, refused = -1, live;

// The linker chooses these names.
// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming,*-internal-linkage)
int __real_pthread_create(pthread_t *, const pthread_attr_t *,
                          void *(*)(void *), void *);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*entry)(void *), void *argument) {
  return refused >= 0 && requests++ == refused
             ? EAGAIN
             : __real_pthread_create(thread, attributes, entry, argument);
}
// NOLINTEND(*-reserved-identifier,*-identifier-naming,*-internal-linkage)

static void *allocate(void *user, size_t bytes, size_t alignment) {
  (void)user;
  if (requests++ == refused)
    return NULL;
  ++live;
  return aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

static void release(void *user, void *memory) {
  (void)user;
  --live;
  free(memory);
}

static void refusals(void) {
  static float y[ROWS * WIDTH];
  onnxc_allocator allocator = {allocate, release, NULL};
  onnxc_options options = with_threads(3);
  options.allocator = &allocator;
  onnxc_status status = ONNXC_OUT_OF_RESOURCES;
  for (refused = 0; status != ONNXC_OK; ++refused) {
    requests = 0;
    onnxc_context *context = NULL;
    status = onnxc_create(busy_model(), &options, &context);
    if (context) {
      status = run(context, ROWS, y);
      run_and_compare(context, ROWS);
    }
    CHECK(status == (refused < requests ? ONNXC_OUT_OF_RESOURCES : ONNXC_OK));
    onnxc_destroy(context);
    CHECK(live == 0);
  }
  CHECK(refused > 7); // The context, two threads, state, arena, block and heap.

  onnxc_executor *pool = NULL;
  requests = 0;
  refused = 1;
  CHECK(onnxc_create_pool(busy_model(), 4, &pool) == ONNXC_OUT_OF_RESOURCES);
  CHECK(!pool);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int i = 0; i < ROWS * WIDTH; ++i)
    x[i] = (float)(i % 7) / 8;
  onnxc_context *context = create(with_threads(1));
  CHECK(run(context, ROWS, serial) == ONNXC_OK);
  onnxc_destroy(context);

  if (strcmp(argv[1], "together") == 0)
    together();
  else if (strcmp(argv[1], "runs") == 0)
    leaks_nothing(run_once, 100000);
  else if (strcmp(argv[1], "lives") == 0)
    leaks_nothing(live_once, 1000);
  else
    refusals();
  return 0;
}
