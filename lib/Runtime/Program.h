// Where generated code meets the runtime. The two are linked as bitcode by the
// same compiler, so this interface is free to change; the other half of it is
// in targets/CPU/EmitProgram.cpp and lib/Artifact/Descriptor.cpp.

#ifndef ONNXC_PROGRAM_H
#define ONNXC_PROGRAM_H

#include "onnxc/runtime.h"

// What `onnxc_program_measure` computes, by position in its table. The outputs'
// shapes follow one after the other; with a state, what each dimension is after
// the run; and then what only generated code reads.
enum { ONNXC_SLOT_ARENA, ONNXC_SLOT_GPU_ARENA, ONNXC_SLOT_OUTPUT_SHAPES };

// The entries of `onnxc_program_counts`.
enum {
  ONNXC_COUNT_SLOTS,
  ONNXC_COUNT_SYMBOLS, // The model's dimensions, then those that runs bind.
  ONNXC_COUNT_BLOCKS,
  ONNXC_COUNT_GROWS, // One if a run may take memory that depends on data.
  ONNXC_COUNT_GPU_BLOCKS,
};

// The arena must reach `offset + threads * bytes` for each of these, at the
// sizes that a budget is proved for. The last has no bytes.
typedef struct onnxc_top {
  uint64_t offset, bytes;
} onnxc_top;

// Where a tensor lies in the context's state, with the strides of its largest
// shape. The two offsets take turns, and are equal if runs only append to it.
typedef struct onnxc_room {
  uint64_t offsets[2];
} onnxc_room;

// A constant string of the model.
typedef struct onnxc_known_string {
  uint64_t number, offset, length; // The offset is into `onnxc_program_text`.
} onnxc_known_string;

// An operand or a result of a routine: dense and row-major. A handle, as the
// element of a container, is the address of one of these in the run's heap.
typedef struct onnxc_tensor {
  _Alignas(int64_t) void *data;
  _Alignas(int64_t) const int64_t *shape;
  int64_t type, rank, count;
} onnxc_tensor;

// Routines.h lists them.
struct onnxc_routine_call;
typedef void onnxc_routine(const struct onnxc_routine_call *call);

// Does the tasks from `begin` to `end`. Tasks write to disjoint memory, and
// give the same result however they are dealt out. It returns early, with tasks
// left undone, once the context's status is a failure.
typedef void onnxc_kernel(onnxc_context *context, const int64_t *dims,
                          void *const *buffers, int64_t begin, int64_t end,
                          void *workspace);

// A bit that must be set in a word of Processor.c.
typedef struct onnxc_need {
  const char *feature; // NULL at the end of a list.
  int32_t word, bit;
} onnxc_need;

// The code for one CPU.
typedef struct onnxc_variant {
  const char *cpu;
  // Launches the kernels. `ports` has the inputs' buffers, the outputs', and
  // then the rooms of the state.
  void (*run)(onnxc_context *context, int64_t *dims, const int64_t *slots,
              void *const *ports, char *arena, const char *weights,
              void *gpu_arena, const void *gpu_weights);
  const onnxc_need *needs;
} onnxc_variant;

typedef struct onnxc_gpu_kernel {
  const char *name;
  int64_t threads, shared_bytes;
} onnxc_gpu_kernel;

typedef struct onnxc_gpu_program {
  // Only through this does an artifact hold the runtime's code for a GPU.
  const struct gpu_hooks *hooks;
  int64_t architecture;
  const char *ptx, *cubin; // The second may be NULL.
  const onnxc_gpu_kernel *kernels;
  int64_t kernel_count;
  const char *const
      *faults;             // Formats for `onnxc_runtime_reject`; NULL if none.
  uint64_t weights_offset; // The weights from here on are the GPU's.
  int64_t is_one_graph; // Its kernels follow each other, with nothing between.
} onnxc_gpu_program;

//===--- Generated --------------------------------------------------------===//

extern const onnxc_model onnxc_program_model;
extern const int64_t onnxc_program_counts[];
extern const int64_t onnxc_program_string_count;
extern const onnxc_known_string *const onnxc_program_strings; // By number.
extern const char *const onnxc_program_text;
extern const char *const onnxc_program_weights;
extern const uint64_t onnxc_program_weights_identity,
    onnxc_program_streams_weights;
// Of external weights: the size of a block, and the hash of each.
extern const uint64_t onnxc_program_weights_block_bytes;
extern const uint64_t *const onnxc_program_weights_hashes;
extern const onnxc_top *const onnxc_program_tops;
extern const onnxc_gpu_program *const
    onnxc_program_gpu; // NULL for the CPU alone.
extern const onnxc_room *const onnxc_program_rooms;
// A hash of the model's file that no flag changes; zero if it has no state.
extern const uint64_t onnxc_program_model_identity;
extern const uint64_t onnxc_program_flushes_denormals; // By default.
// For each dimension, whether runs change it in the state.
extern const int64_t *const onnxc_program_is_length;
// What the plan expects a run to take beyond the arena.
extern const uint64_t onnxc_program_unplanned_bytes;

// The inputs' shapes give values to the first symbols: the model's `dims`, and
// then those that repeat a name and may differ. For each axis of each input in
// turn, this is the position of its symbol, or -1 if it is fixed.
extern const int64_t *const onnxc_program_input_symbols;
extern const int64_t onnxc_program_input_symbol_count;

// Computes the symbols that stand for formulas, checks the relations between
// sizes, and fills the table.
void onnxc_program_measure(onnxc_context *context, int64_t *dims,
                           int64_t *slots, int64_t threads);

// The most capable first, and then one with no CPU.
extern const onnxc_variant *const onnxc_program_variants;

// Only with no operating system: room for one context and its state.
extern char onnxc_program_reserve[];
extern const uint64_t onnxc_program_reserve_bytes;

//===--- Called by generated code -----------------------------------------===//

// Once the run has failed these do nothing, and return zero.

// `cycles` estimates the work. Each thread gets `bytes` of the workspace, whose
// first word is zero at its first call: a kernel can note there what it leaves
// for the next. The last two are for an `onnxc_event`.
void onnxc_runtime_launch(onnxc_context *context, int64_t index,
                          onnxc_kernel *kernel, void *const *buffers,
                          int64_t tasks, int64_t cycles, char *workspace,
                          int64_t bytes, int64_t flops, int64_t traffic);
// Workspace whose size for each thread depends on data.
char *onnxc_runtime_workspace(onnxc_context *context, int64_t bytes);
// Comes before each step that reads these weights. If they are external and
// damaged, it fails the run.
void onnxc_runtime_use_weights(onnxc_context *context, int64_t offset,
                               int64_t bytes);
// Reads a streamed panel into a thread's workspace, behind a cache line that
// says which one is there, and returns its place.
char *onnxc_runtime_panel(onnxc_context *context, char *workspace,
                          const char *weight, int64_t bytes);

void onnxc_runtime_call(onnxc_context *context, int64_t index,
                        onnxc_routine *routine, const onnxc_tensor *tensors,
                        const int64_t *parameters, onnxc_custom_op *function);

// Makes a block at least this large. With `keeping`, its content survives.
void onnxc_runtime_reserve(onnxc_context *context, int64_t index, int64_t bytes,
                           int64_t keeping);
char *onnxc_runtime_block(onnxc_context *context, int64_t index);

// The same on the GPU.
void onnxc_runtime_gpu_reserve(onnxc_context *context, int64_t index,
                               int64_t bytes, int64_t keeping);
void *onnxc_runtime_gpu_block(onnxc_context *context, int64_t index);
// `arguments` are those of the kernel, but for its first.
void onnxc_runtime_dispatch(onnxc_context *context, int64_t index,
                            int64_t kernel, uint64_t *arguments, int64_t count,
                            int64_t blocks);
// A place is an onnxc_device, or two more than the number of a port.
void onnxc_runtime_transfer(onnxc_context *context, int64_t index, void *to,
                            int64_t to_place, const void *from,
                            int64_t from_place, int64_t bytes);
// The caller's buffer if kernels on this device can use that, and else `spare`.
void *onnxc_runtime_port(onnxc_context *context, int64_t port, int64_t device,
                         void *spare);

// These read what a kernel has computed. A NULL flag is set.
int64_t onnxc_runtime_integer(onnxc_context *context, const int64_t *integer);
int64_t onnxc_runtime_flag(onnxc_context *context, const char *flag);

// Fails the run for a result that is far beyond any memory.
void onnxc_runtime_too_large(onnxc_context *context, const char *node);

// Fails the run as invalid input. In `format`, {0} and {1} stand for `first`
// and `second`, and {{ for a brace. Any thread may call it.
void onnxc_runtime_reject(onnxc_context *context, const char *format,
                          int64_t first, int64_t second);

#endif
