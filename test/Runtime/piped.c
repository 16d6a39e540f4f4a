/* Runs an artifact once, on tensors from standard input, and writes the results
 * to standard output. A tensor is its type, its rank, its shape and its size in
 * bytes as 64-bit numbers, and then its elements.
 *
 *   piped ARTIFACT THREADS
 */

#include <dlfcn.h>
#include <onnxc/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_PORTS = 64, MAX_RANK = 8, ROOM = 1 << 24 };

static int64_t read_number(void) {
  int64_t number = 0;
  if (fread(&number, sizeof number, 1, stdin) != 1)
    exit(2);
  return number;
}

static void write_number(int64_t number) {
  fwrite(&number, sizeof number, 1, stdout);
}

int main(int argc, char **argv) {
  static onnxc_value inputs[MAX_PORTS], outputs[MAX_PORTS];
  static int64_t shapes[MAX_PORTS][MAX_RANK], room[ROOM];
  void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library)
    return fputs(dlerror(), stderr), 2;
  const onnxc_model *model =
      ((const onnxc_model *(*)(void))dlsym(library, ONNXC_ENTRY_SYMBOL))();
  if (model->input_count > MAX_PORTS || model->output_count > MAX_PORTS)
    return fputs("too many ports", stderr), 2;

  int64_t *next = room;
  for (int i = 0; i < model->input_count; ++i) {
    inputs[i].type = (int32_t)read_number();
    inputs[i].rank = (int32_t)read_number();
    for (int axis = 0; axis < inputs[i].rank; ++axis)
      shapes[i][axis] = read_number();
    inputs[i].shape = shapes[i];
    inputs[i].data = next;
    next += fread(next, 1, read_number(), stdin) / sizeof *next + 1;
  }

  onnxc_options options = onnxc_default_options();
  options.threads = (int32_t)strtol(argv[2], NULL, 10);
  onnxc_context *context = NULL;
  char message[256];
  options.message = message;
  options.message_capacity = sizeof message;
  if (onnxc_create(model, &options, &context) != ONNXC_OK)
    return fputs(message, stderr), 1;
  if (onnxc_run(context, inputs, outputs) != ONNXC_OK)
    return fputs(onnxc_message(context), stderr), 1;
  for (int i = 0; i < model->output_count; ++i) {
    int32_t type = outputs[i].type;
    int64_t bytes = type == ONNXC_UINT8                           ? 1
                    : type == ONNXC_INT64 || type == ONNXC_DOUBLE ? 8
                                                                  : 4;
    write_number(type);
    write_number(outputs[i].rank);
    for (int axis = 0; axis < outputs[i].rank; ++axis) {
      write_number(outputs[i].shape[axis]);
      bytes *= outputs[i].shape[axis];
    }
    write_number(bytes);
    fwrite(outputs[i].data, 1, bytes, stdout);
  }
  onnxc_destroy(context);
  return 0;
}
