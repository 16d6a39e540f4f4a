// Weights that are not in the artifact: mapped from their file, given by the
// caller, or streamed. A step adds a weight's offset to
// `context->weights`. For streamed weights that is NULL, so such a weight's
// address is its offset.

#include "Weights.h"

#include "Memory.h"
#include "Message.h"
#include "Routines.h"
#include "System.h"
#include "Types.h"
#include "WeightsFile.h"
#include "WeightsHashes.h"

bool open_weights(onnxc_context *context) {
  const onnxc_options *options = &context->options;
  context->weights = onnxc_program.weights.embedded;
  if (!onnxc_program.model.weights_file)
    return (!options->weights && !options->weights_path) ||
           fail(
               context, ONNXC_INVALID_ARGUMENT,
               "external weights were given, but this artifact embeds its own");
  context->weights_checks = allocate(
      options, sizeof(weights_checks) + block_words() * sizeof(uint32_t));
  if (!context->weights_checks)
    return fail(context, ONNXC_OUT_OF_RESOURCES, "cannot allocate a context");
  *context->weights_checks = (weights_checks){0};
  forget_blocks(context);
  return options->weights ? open_weights_in_memory(context)
                          : open_weights_file(context);
}

void close_weights(onnxc_context *context) {
  if (context->mapping)
    system_unmap(context->mapping,
                 HEADER_BYTES + onnxc_program.model.weights_bytes);
  if (context->weights_file >= 0)
    system_close(context->weights_file);
  release(&context->options, context->weights_checks);
}

// Streamed weights are checked as they are fetched.
void check_weights_range(onnxc_context *context, int64_t offset,
                         int64_t bytes) {
  if (onnxc_program.model.weights_file && !onnxc_program.weights.are_streamed)
    check_blocks(context, context->weights + offset, offset, bytes);
}

static void fetch(onnxc_context *context, void *to, const void *weight,
                  int64_t bytes) {
  if (read_weights(context, to, (uintptr_t)weight, bytes))
    check_blocks(context, to, (uintptr_t)weight, bytes);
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
