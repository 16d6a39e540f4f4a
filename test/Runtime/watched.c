// Runs the model `m` while it watches the C library's allocator and mmap. Fails
// if a run uses either; prints the bytes that the context took. The model has
// one float input and one output of that size, and at most a free batch.

#include <m.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef THREADS
#define THREADS 1
#endif

static atomic_size_t calls;

// NOLINTBEGIN(bugprone-reserved-identifier,
// readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

void *malloc(size_t bytes) {
  ++calls;
  return __libc_malloc(bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
  ++calls;
  *memory = __libc_memalign(alignment, bytes);
  return *memory == NULL;
}
// NOLINTEND(bugprone-reserved-identifier,
// readability-inconsistent-declaration-parameter-name)

// The runtime maps files by a raw system call, which no symbol can intercept,
// so a new mapping is looked for in the size of the address space too.
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           long offset) {
  ++calls;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file,
                         offset);
}

static long mapped_pages(FILE *statm) {
  char text[64] = "";
  return pread(fileno(statm), text, sizeof text - 1, 0) > 0
             ? strtol(text, NULL, 10)
             : -1;
}

static float input[1 << 20], output[1 << 20];

static onnxc_status run_all_batches(onnxc_context *context) {
  const onnxc_port *port = m_model()->inputs[0];
  int64_t shape[8] = {0};
  for (int32_t axis = 0; axis < port->rank; ++axis)
    shape[axis] = port->shape[axis].min;
  onnxc_status status = ONNXC_OK;
  for (; shape[0] <= port->shape[0].max && status == ONNXC_OK; ++shape[0]) {
    onnxc_value x = onnxc_input(ONNXC_FLOAT, port->rank, shape, input);
    onnxc_value y = onnxc_output(output, sizeof output);
    status = onnxc_run(context, &x, &y);
  }
  return status;
}

// Weights given as a pointer give the same result as those from the file.
static int differs_with_weights_in_memory(void) {
  static uint64_t content[1 << 16];
  static float expected[sizeof output / sizeof *output];
  FILE *file = fopen(m_model()->weights_file, "rb");
  if (!file)
    return 1;
  onnxc_options options = onnxc_default_options();
  options.weights = content;
  options.weights_bytes = fread(content, 1, sizeof content, file);
  fclose(file);
  memcpy(expected, output, sizeof output);
  memset(output, 0, sizeof output);
  onnxc_context *context = NULL;
  int differs =
      onnxc_create(m_model(), &options, &context) || run_all_batches(context);
  for (size_t i = 0; i < sizeof output / sizeof *output; ++i)
    differs |= output[i] != expected[i];
  onnxc_destroy(context);
  return differs;
}

static void *take(void *total, size_t bytes, size_t alignment) {
  *(size_t *)total += bytes;
  return __libc_memalign(alignment, bytes);
}

static void give_back(void *total, void *memory) {
  (void)total;
  free(memory);
}

static int print_bytes_of_context(onnxc_options options) {
  size_t total = 0;
  onnxc_allocator counting = {take, give_back, &total};
  options.allocator = &counting;
  onnxc_context *context = NULL;
  onnxc_status status = onnxc_create(m_model(), &options, &context);
  printf("%zu\n", total);
  onnxc_destroy(context);
  return status != ONNXC_OK;
}

int main(void) {
  for (size_t i = 0; i < sizeof input / sizeof *input; ++i)
    input[i] = (float)(i % 7);
  onnxc_options options = onnxc_default_options();
  options.threads = THREADS;
  onnxc_context *context = NULL;
  if (onnxc_create(m_model(), &options, &context) != ONNXC_OK)
    return 1;
  FILE *statm = fopen("/proc/self/statm", "r");
  if (!statm)
    return 1;
  size_t before = calls;
  long pages = mapped_pages(statm);
  int has_failed = run_all_batches(context) != ONNXC_OK || calls != before ||
                   mapped_pages(statm) != pages;
  fclose(statm);
  onnxc_destroy(context);
  return has_failed || print_bytes_of_context(options) ||
         (m_model()->weights_file && differs_with_weights_in_memory());
}
