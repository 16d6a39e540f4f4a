// Weights that are not in the artifact: mapped from their file, given by the
// caller, or streamed. Generated code adds a weight's offset to
// `context->weights`. For streamed weights that is NULL, so such a weight's
// address is its offset.

#include "Routines.h"

// The first page of the file, which lib/Driver/Packing.cpp writes.
typedef struct weights_header {
  char magic[8];
  uint64_t version, bytes, identity;
} weights_header;
enum { HEADER_BYTES = 4096, WEIGHTS_VERSION = 1 };

static bool check_header(onnxc_context *context, const char *name,
                         const weights_header *header, uint64_t size) {
  uint64_t needed = HEADER_BYTES + onnxc_program_model.weights_bytes;
  for (size_t i = 0; i < sizeof header->magic; ++i)
    if (header->magic[i] != "onnxcwts"[i])
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "'%s' is not a weights file of onnxc", name);
  if (header->version > WEIGHTS_VERSION)
    return fail(context, ONNXC_UNSUPPORTED,
                "'%s' has version %d, and this artifact knows up to %d", name,
                header->version, (int64_t)WEIGHTS_VERSION);
  if (size >= sizeof *header &&
      (header->identity != onnxc_program_weights_identity ||
       header->bytes != onnxc_program_model.weights_bytes))
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "'%s' has the weights of another model, or of another compile",
                name);
  return size >= needed ||
         fail(context, ONNXC_INVALID_ARGUMENT,
              "'%s' is cut off: it has %d bytes, and needs %d", name, size,
              needed);
}

static bool open_file(onnxc_context *context, const char *path) {
  uint64_t size = 0;
  weights_header header = {0};
  context->weights_file = system_open(path, &size);
  if (context->weights_file < 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "cannot open the weights file '%s'", path);
  system_read(context->weights_file, &header, sizeof header, 0);
  if (!check_header(context, path, &header, size) ||
      onnxc_program_streams_weights)
    return !stopped(context);
  context->mapping =
      system_map(context->weights_file, HEADER_BYTES + header.bytes);
  system_close(context->weights_file);
  context->weights_file = -1;
  if (!context->mapping)
    return fail(context, ONNXC_OUT_OF_RESOURCES,
                "cannot map the weights file '%s'", path);
  context->weights = context->mapping + HEADER_BYTES;
  return true;
}

bool open_weights(onnxc_context *context) {
  const onnxc_options *options = &context->options;
  const char *name = onnxc_program_model.weights_file;
  context->weights = onnxc_program_weights;
  if (!name)
    return (!options->weights && !options->weights_path) ||
           fail(
               context, ONNXC_INVALID_ARGUMENT,
               "external weights were given, but this artifact embeds its own");
  if (options->weights) {
    weights_header header = {0};
    copy_bytes(&header, options->weights,
               options->weights_bytes < sizeof header ? options->weights_bytes
                                                      : sizeof header);
    if ((uintptr_t)options->weights % sizeof(uint64_t) != 0)
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "the weights are not aligned to 8 bytes");
    if (!onnxc_program_streams_weights)
      context->weights = (const char *)options->weights + HEADER_BYTES;
    return check_header(context, "options.weights", &header,
                        options->weights_bytes);
  }
  char beside[MAX_PATH];
  return open_file(context, options->weights_path
                                ? options->weights_path
                                : system_path_beside_code(beside, name));
}

void close_weights(onnxc_context *context) {
  if (context->mapping)
    system_unmap(context->mapping,
                 HEADER_BYTES + onnxc_program_model.weights_bytes);
  if (context->weights_file >= 0)
    system_close(context->weights_file);
}

static void fetch(onnxc_context *context, void *to, const void *weight,
                  int64_t bytes) {
  uint64_t offset = HEADER_BYTES + (uintptr_t)weight;
  if (context->options.weights)
    copy_bytes(to, (const char *)context->options.weights + offset, bytes);
  else if (!system_read(context->weights_file, to, bytes, offset))
    fail(context, ONNXC_INVALID_ARGUMENT,
         "the weights file can no longer be read, or has been cut off");
}

char *onnxc_runtime_panel(onnxc_context *context, char *workspace,
                          const char *weight, int64_t bytes) {
  uintptr_t *held = (uintptr_t *)workspace, wanted = (uintptr_t)weight + 1;
  if (*held != wanted)
    fetch(context, workspace + CACHE_LINE, weight, bytes);
  *held = wanted;
  return workspace + CACHE_LINE;
}

void onnxc_routine_load(const routine_call *call) {
  const tensor *weight = &call->tensors[0];
  fetch(call->context, call->tensors[1].data, weight->data,
        weight->count * (int64_t)type_bytes(weight->type));
}

// Rows that follow each other are read at once.
void onnxc_routine_rows(const routine_call *call) {
  const tensor *table = &call->tensors[0], *wanted = &call->tensors[1];
  const int64_t *rows = wanted->data;
  int64_t bytes =
      table->count / table->shape[0] * (int64_t)type_bytes(table->type);
  for (int64_t first = 0, end = 0;
       first < wanted->count && !stopped(call->context); first = end) {
    while (end < wanted->count && rows[end] == rows[first] + end - first)
      ++end;
    fetch(call->context, (char *)call->tensors[2].data + first * bytes,
          (const char *)table->data + rows[first] * bytes,
          (end - first) * bytes);
  }
}
