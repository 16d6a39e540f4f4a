/* Runs an artifact on each set of inputs from standard input, in one context,
 * and writes the results to standard output. All numbers have 64 bits. A set
 * starts with the number of its values, and a value with its kind. A container
 * goes on with its count and its items, and a tensor with its type, its rank,
 * its shape, and a block of bytes, or for strings a block for each. A block
 * starts with its length.
 *
 *   piped ARTIFACT THREADS
 */

#include <onnxc/runtime.h>
#include <stdio.h>
#include <stdlib.h>

typedef const onnxc_model *entry_function(void);

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>

static entry_function *load(const char *path) {
  (void)path; /* It has lost what the code page cannot hold. */
  int count = 0;
  HMODULE library =
      LoadLibraryW(CommandLineToArgvW(GetCommandLineW(), &count)[1]);
  _setmode(0, _O_BINARY);
  _setmode(1, _O_BINARY);
  return library ? (entry_function *)GetProcAddress(library, ONNXC_ENTRY_SYMBOL)
                 : NULL;
}
#else
#include <dlfcn.h>

static entry_function *load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library)
    fputs(dlerror(), stderr);
  return library ? (entry_function *)dlsym(library, ONNXC_ENTRY_SYMBOL) : NULL;
}
#endif

static int64_t read_number(void) {
  int64_t number = 0;
  return fread(&number, sizeof number, 1, stdin) == 1 ? number : -1;
}

static onnxc_string read_block(void) {
  size_t length = (size_t)read_number();
  char *data = malloc(length + 1);
  return (onnxc_string){data, fread(data, 1, length, stdin)};
}

static onnxc_value *read_values(int64_t count) {
  onnxc_value *values = calloc(count + 1, sizeof *values);
  for (onnxc_value *value = values; value < values + count; ++value) {
    value->kind = (int32_t)read_number();
    if (value->kind != ONNXC_TENSOR) {
      value->count = (size_t)read_number();
      value->data = read_values((int64_t)value->count);
      continue;
    }
    value->type = (int32_t)read_number();
    value->rank = (int32_t)read_number();
    int64_t *shape = calloc(value->rank + 1, sizeof *shape), elements = 1;
    for (int axis = 0; axis < value->rank; ++axis)
      elements *= shape[axis] = read_number();
    value->shape = shape;
    if (value->type != ONNXC_STRING) {
      value->data = read_block().data;
      continue;
    }
    onnxc_string *texts = calloc(elements + 1, sizeof *texts);
    for (int64_t i = 0; i < elements; ++i)
      texts[i] = read_block();
    value->data = texts;
  }
  return values;
}

static void write_number(int64_t number) {
  fwrite(&number, sizeof number, 1, stdout);
}

static void write_block(const void *data, size_t length) {
  write_number((int64_t)length);
  fwrite(data, 1, length, stdout);
}

static size_t bytes_of(int32_t type) {
  static const char wider[32] = {[ONNXC_FLOAT] = 4,    [ONNXC_UINT16] = 2,
                                 [ONNXC_INT16] = 2,    [ONNXC_INT32] = 4,
                                 [ONNXC_INT64] = 8,    [ONNXC_DOUBLE] = 8,
                                 [ONNXC_UINT32] = 4,   [ONNXC_UINT64] = 8,
                                 [ONNXC_BFLOAT16] = 2, [ONNXC_FLOAT16] = 2};
  return wider[type] ? (size_t)wider[type] : 1;
}

static void write_values(const onnxc_value *values, size_t count) {
  write_number((int64_t)count);
  for (const onnxc_value *value = values; value < values + count; ++value) {
    write_number(value->kind);
    if (value->kind != ONNXC_TENSOR) {
      write_values(value->data, value->count);
      continue;
    }
    write_number(value->type);
    write_number(value->rank);
    size_t elements = 1;
    for (int axis = 0; axis < value->rank; ++axis) {
      write_number(value->shape[axis]);
      elements *= value->shape[axis];
    }
    const onnxc_string *texts = value->data;
    if (value->type != ONNXC_STRING)
      write_block(value->data, elements * bytes_of(value->type));
    for (size_t i = 0; value->type == ONNXC_STRING && i < elements; ++i)
      write_block(texts[i].data, texts[i].length);
  }
}

int main(int argc, char **argv) {
  entry_function *entry = argc == 3 ? load(argv[1]) : NULL;
  if (!entry)
    return fputs("cannot load the artifact", stderr), 2;
  const onnxc_model *model = entry();

  onnxc_options options = onnxc_default_options();
  options.threads = (int32_t)strtol(argv[2], NULL, 10);
  onnxc_context *context = NULL;
  char message[256];
  options.message = message;
  options.message_capacity = sizeof message;
  if (onnxc_create(model, &options, &context) != ONNXC_OK)
    return fputs(message, stderr), 1;
  for (int64_t count = read_number(); count >= 0; count = read_number()) {
    onnxc_value *outputs = calloc(model->output_count, sizeof *outputs);
    if (count != model->input_count)
      return fputs("the number of inputs is wrong", stderr), 2;
    if (onnxc_run(context, read_values(count), outputs) != ONNXC_OK)
      return fputs(onnxc_message(context), stderr), 1;
    write_values(outputs, model->output_count);
  }
  fputs(onnxc_cpu(context), stderr);
  onnxc_destroy(context);
  return 0;
}
