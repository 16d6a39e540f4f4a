// Prints the GFLOP/s of independent fused multiply-adds on one core, at the
// widest vectors that the compiler was told of.

#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { CHAINS = 12, STEPS = 2000000, ROUNDS = 60 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static volatile vector unknown;

static double measure(void) {
  vector factor = unknown, term = unknown, sums[CHAINS];
  for (int i = 0; i < CHAINS; ++i)
    sums[i] = unknown;
  double start = seconds();
  for (int step = 0; step < STEPS; ++step)
    for (int i = 0; i < CHAINS; ++i)
      sums[i] = sums[i] * factor + term;
  for (int i = 0; i < CHAINS; ++i)
    unknown = sums[i];
  return 2e-9 * LANES * CHAINS * STEPS / (seconds() - start);
}

int main(void) {
  double best = 0;
  for (int round = 0; round < ROUNDS; ++round) {
    double rate = measure();
    best = rate > best ? rate : best;
  }
  printf("%.1f\n", best);
  return 0;
}
