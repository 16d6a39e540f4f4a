// Runs the model `m` on 200 vectors of random lengths. Prints how many runs fit
// the budget, and by how many bytes the kernel has seen the process grow.

#include <m.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef THREADS
#define THREADS 1
#endif

enum { LONGEST = 1 << 20 };
static float input[LONGEST];

static long bytes_in_status(const char *field) {
  char line[256];
  long kibibytes = 0;
  FILE *status = fopen("/proc/self/status", "r");
  if (!status)
    abort();
  while (kibibytes == 0 && fgets(line, sizeof line, status))
    if (strncmp(line, field, strlen(field)) == 0)
      kibibytes = strtol(line + strlen(field), NULL, 10);
  fclose(status);
  return kibibytes * 1024;
}

int main(void) {
  for (int i = 0; i < LONGEST; ++i)
    input[i] = 1;
  long before = bytes_in_status("VmRSS:");
  onnxc_options options = onnxc_default_options();
  options.threads = THREADS;
  onnxc_context *context = NULL;
  if (onnxc_create(m_model(), &options, &context) != ONNXC_OK)
    return 1;

  int accepted = 0;
  uint32_t random = 1;
  for (int run = 0; run < 200; ++run) {
    random = random * 1664525 + 1013904223;
    int64_t length = 1 + (random >> 8) % LONGEST;
    float result = 0;
    onnxc_value x = onnxc_input(ONNXC_FLOAT, 1, &length, input);
    onnxc_value y = onnxc_output(&result, sizeof result);
    onnxc_status status = onnxc_run(context, &x, &y);
    if (status != ONNXC_OK && status != ONNXC_OVER_BUDGET)
      return 1;
    accepted += status == ONNXC_OK;
  }
  printf("%d %ld\n", accepted, bytes_in_status("VmHWM:") - before);
  onnxc_destroy(context);
  return 0;
}
