// Walks the table of steps.

#ifndef ONNXC_STEPS_H
#define ONNXC_STEPS_H

#include "Runtime.h"

// What the steps need of a device other than the CPU.
typedef struct device {
  char *arena;
  const char *weights;
  const block *blocks;
  // The caller's buffer, `given`, if kernels on the device `wanted` can use it,
  // and else `spare`.
  void *(*port)(onnxc_context *context, int64_t port, int64_t wanted,
                void *given, void *spare);
  void (*reserve)(onnxc_context *context, int64_t block, int64_t bytes,
                  bool keeps_content);
  // `arguments` are the step's operands and then its symbols.
  void (*dispatch)(onnxc_context *context, const onnxc_dispatch_step *step,
                   uint64_t *arguments, int64_t blocks);
  void (*transfer)(onnxc_context *context, const onnxc_transfer_step *step,
                   const void *from, void *to, int64_t bytes);
} device;

// Once the inputs have given values to their symbols: checks the sizes, and
// works out the symbols that follow from them.
void compute_sizes(onnxc_context *context, const part *part);

// Runs the model, until it ends or fails. `device` is NULL for the CPU alone.
void run_steps(onnxc_context *context, const device *device);

#endif
