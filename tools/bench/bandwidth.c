// Prints the GB/s at which some threads read a block of memory, each in four
// streams: bandwidth MIB THREADS

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { STREAMS = 4, PASSES = 5, MAX_THREADS = 256 };

typedef uint64_t line __attribute__((vector_size(64)));

typedef struct part {
  const line *start;
  size_t lines; // In each stream.
  uint64_t sum;
  pthread_t thread;
} part;

static void *read_part(void *argument) {
  part *own = argument;
  line sum = {0};
  for (int pass = 0; pass < PASSES; ++pass)
    for (size_t i = 0; i < own->lines; ++i)
      for (size_t stream = 0; stream < STREAMS; ++stream)
        sum += own->start[stream * own->lines + i];
  for (size_t i = 0; i < sizeof sum / sizeof sum[0]; ++i)
    own->sum += sum[i];
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  size_t bytes = argc == 3 ? strtoull(argv[1], NULL, 10) << 20 : 0,
         threads = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
  if (bytes == 0 || threads == 0 || threads > MAX_THREADS)
    return 2;
  line *memory = aligned_alloc(sizeof(line), bytes);
  if (!memory)
    return 1;
  memset(memory, 1, bytes);

  part parts[MAX_THREADS];
  size_t lines = bytes / sizeof(line) / threads / STREAMS;
  double start = now();
  for (size_t i = 0; i < threads; ++i) {
    parts[i] = (part){.start = memory + i * STREAMS * lines, .lines = lines};
    if (pthread_create(&parts[i].thread, NULL, read_part, &parts[i]) != 0)
      exit(1);
  }
  for (size_t i = 0; i < threads; ++i)
    pthread_join(parts[i].thread, NULL);
  printf("%f\n", 1e-9 * PASSES * (double)bytes / (now() - start));
  free(memory);
  return 0;
}
