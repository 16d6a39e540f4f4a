// Where generated code meets the runtime. The two are linked as bitcode by the
// same compiler, so this interface is free to change; the other half of it is
// in targets/CPU/EmitProgram.cpp and lib/Driver/Descriptor.cpp.

#ifndef ONNXC_PROGRAM_H
#define ONNXC_PROGRAM_H

#include "onnxc/runtime.h"

// What `onnxc_program_measure` computes, by position in its table. The outputs'
// shapes follow one after the other, and then what only generated code reads.
enum { ONNXC_SLOT_ACTIVATIONS, ONNXC_SLOT_WORKSPACE, ONNXC_SLOT_OUTPUT_SHAPES };

// Does the tasks from `begin` to `end`. Tasks write to disjoint memory, and
// give the same result however they are dealt out.
typedef void onnxc_kernel(onnxc_context *context, const int64_t *dims,
                          void *const *buffers, int64_t begin, int64_t end,
                          void *workspace);

//===--- Generated --------------------------------------------------------===//

extern const onnxc_model onnxc_program_model;
extern const int64_t onnxc_program_slot_count;
extern const char *const onnxc_program_weights;

// Checks the relations between sizes, and fills the table.
void onnxc_program_measure(onnxc_context *context, const int64_t *dims,
                           int64_t *slots);

// Launches the kernels. `ports` has the inputs' buffers, then the outputs'.
void onnxc_program_run(onnxc_context *context, const int64_t *dims,
                       const int64_t *slots, void *const *ports, char *arena,
                       const char *weights);

//===--- Called by generated code -----------------------------------------===//

// Does nothing once the run has failed. `cycles` estimates the work.
void onnxc_runtime_launch(onnxc_context *context, int64_t index,
                          onnxc_kernel *kernel, void *const *buffers,
                          int64_t tasks, int64_t cycles);

// Fails the run as invalid input. In `format`, {0} and {1} stand for `first`
// and `second`, and {{ for a brace. Any thread may call it.
void onnxc_runtime_reject(onnxc_context *context, const char *format,
                          int64_t first, int64_t second);

#endif
