/* Times an artifact for platforms.py. It reads the inputs from 0.bin, 1.bin and
 * so on, each with its shape first, and writes the last output to result.bin.
 * Then each line of standard input asks for a turn of so many seconds, and gets
 * the median seconds of a run.
 *
 * It is linked to an artifact whose name is `timed`. */

#include <onnxc/runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

const onnxc_model *timed_model(void);

enum { MAX_PORTS = 16, MAX_RANK = 8, MAX_RUNS = 1 << 16, ROOM = 1 << 24 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) -
         (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
  static onnxc_value inputs[MAX_PORTS], outputs[MAX_PORTS];
  static int64_t shapes[MAX_PORTS][MAX_RANK];
  static double times[MAX_RUNS];
  const onnxc_model *model = timed_model();
  for (int i = 0; i < model->input_count; ++i) {
    const onnxc_port *port = model->inputs[i];
    char name[32], *data = malloc(ROOM);
    snprintf(name, sizeof name, "%d.bin", i);
    FILE *file = fopen(name, "rb");
    if (!file || !fread(shapes[i], sizeof **shapes, port->rank, file) ||
        fread(data, 1, ROOM, file) == ROOM)
      return 1;
    inputs[i] = onnxc_input(port->type, port->rank, shapes[i], data);
  }

  onnxc_options options = onnxc_default_options();
  options.threads = argc > 1 ? (int32_t)strtol(argv[1], NULL, 10) : 1;
  onnxc_context *context = NULL;
  if (onnxc_create(model, &options, &context) ||
      onnxc_run(context, inputs, outputs))
    return 1;
  const onnxc_value *last = &outputs[model->output_count - 1];
  size_t count = 1;
  for (int axis = 0; axis < last->rank; ++axis)
    count *= last->shape[axis];
  FILE *result = fopen("result.bin", "wb");
  if (fwrite(last->data, sizeof(float), count, result) < count ||
      fclose(result))
    return 1;

  for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    size_t runs = 0;
    for (double end = now() + strtod(line, NULL);
         runs < MAX_RUNS && (runs < 3 || now() < end); ++runs) {
      double start = now();
      onnxc_run(context, inputs, outputs);
      times[runs] = now() - start;
    }
    qsort(times, runs, sizeof *times, compare);
    printf("%g\n", times[runs / 2]);
  }
  return 0;
}
