// Where a compiled model meets the runtime. The compiler that fills these
// structs carries this runtime, and reads their layouts from it, so they are
// free to change. The other half is lib/Artifact/Program.cpp.

#ifndef ONNXC_PROGRAM_H
#define ONNXC_PROGRAM_H

#include "StepTable.h"

// An operand or a result of a routine: dense and row-major. A handle, as the
// element of a container, is the address of one of these in the run's heap.
typedef struct onnxc_tensor {
  _Alignas(int64_t) void *data;
  _Alignas(int64_t) const int64_t *shape;
  int64_t type, rank, count;
} onnxc_tensor;

// An extension, and the bit that stands for it in a word of Processor.c or of
// the system. No processor sets those of the last word, which are for a system
// to grant.
enum { ONNXC_PERMISSION_WORD = 9 };
typedef struct onnxc_need {
  const char *feature; // NULL at the end of a list.
  int32_t word, bit;
} onnxc_need;

// The code for one CPU.
typedef struct onnxc_variant {
  const char *cpu;
  const onnxc_kernel *kernels;
  const onnxc_need *needs;
} onnxc_variant;

// See cuda::TensorMap.
typedef struct onnxc_tensor_map {
  int64_t operand, element_bytes, lines, rank, first_size;
} onnxc_tensor_map;

typedef struct onnxc_gpu_kernel {
  const char *name;
  int64_t threads, shared_bytes;
  const onnxc_tensor_map *maps;
  int64_t map_count;
} onnxc_gpu_kernel;

typedef struct onnxc_gpu_program {
  // Only through this does an artifact hold the runtime's code for a GPU.
  const struct gpu_hooks *hooks;
  int64_t architecture, is_specific; // The latter runs on no later GPU.
  const char *ptx, *cubin;           // The second may be NULL.
  const onnxc_gpu_kernel *kernels;
  int64_t kernel_count;
  // Formats for `onnxc_runtime_reject`; NULL if there are none.
  const char *const *faults;
  uint64_t weights_offset; // The weights from here on are the GPU's.
  int64_t is_one_graph; // Its kernels follow each other, with nothing between.
} onnxc_gpu_program;

// The arena must reach `offset + threads * bytes` for each of these, at the
// sizes that a budget is proved for. The last has no bytes.
typedef struct onnxc_arena_top {
  uint64_t offset, bytes;
} onnxc_arena_top;

// The size of a loop's pieces, which each run chooses; see plan.piece.
typedef struct onnxc_piece {
  onnxc_symbol size;
  onnxc_size units;
  int32_t is_outer;
} onnxc_piece;

// Memory whose size depends on data.
typedef struct onnxc_dynamic_memory {
  int32_t block_count, gpu_block_count;
  int32_t may_grow;        // Whether a run may take any.
  uint64_t expected_bytes; // What the plan expects a run to take.
} onnxc_dynamic_memory;

// For a system with no heap: enough for one context and its state.
typedef struct onnxc_static_heap {
  char *memory;
  uint64_t bytes;
} onnxc_static_heap;

typedef struct onnxc_weights {
  const char *embedded;
  // The rest is for external weights. They are checked in blocks, by a hash of
  // each.
  int32_t are_streamed;
  uint64_t identity, block_bytes;
  const uint64_t *hashes;
} onnxc_weights;

// A constant string of the model.
typedef struct onnxc_known_string {
  uint64_t number, offset, length; // The offset is into the `text` of all.
} onnxc_known_string;

typedef struct onnxc_known_strings {
  int64_t count;
  const onnxc_known_string *by_number;
  const char *text;
} onnxc_known_strings;

typedef enum onnxc_state_kind {
  ONNXC_STATE_CACHE,
  ONNXC_STATE_WRITTEN_ONCE,
  ONNXC_STATE_REPLACED,
} onnxc_state_kind;

// One tensor of the context's state; see #plan.state.
typedef struct onnxc_state_tensor {
  onnxc_state_kind kind;
  // Of its buffers. A state that is replaced has two, which swap after a run.
  uint64_t offsets[2];
  const int64_t *capacity; // The shape whose strides it has.
  int32_t batch_axis;      // Negative if it has none.
  // The rest is for a cache, which grows along `axis`.
  int32_t axis, is_trimmed;
  int64_t window; // Zero if it keeps all rows.
  onnxc_size added;
  int64_t most_added;
} onnxc_state_tensor;

// The elements of an input that follows from the state are
// `constant + per_past * past + per_new * new + per_index * i`, where `past`
// and `new` count tokens and `i` is the index along the last axis.
typedef struct onnxc_derivation {
  int8_t constant, per_past, per_new, per_index;
  int8_t spans_context; // Whether the last axis has the old tokens too.
} onnxc_derivation;

// How sequences of different lengths share a port: the bytes that each has of
// it, zero if all use the whole, or this.
enum { ONNXC_INDIVISIBLE = -1 };

typedef struct onnxc_state_layout {
  const struct state_calls *calls; // NULL if the model has no state.
  const onnxc_state_tensor *tensors;
  // For each dimension: whether runs change it in the state, and to what.
  const int64_t *is_length;
  const onnxc_size *sizes_after;
  int32_t batch; // The dimension that counts sequences; negative for none.
  int32_t runs_in_lockstep;
  const onnxc_size *port_parts;        // For each input and then each output.
  const onnxc_derivation *derivations; // For each input.
  // The positions of the ports for generation; negative for none.
  int32_t tokens, logits;
  int32_t takes_single_tokens; // Once a sequence has some.
  // A hash of the model's file that no flag changes; zero if it has no state.
  uint64_t model_identity;
} onnxc_state_layout;

typedef struct onnxc_program_data {
  onnxc_model model;
  // The most capable first, and then one with no CPU.
  const onnxc_variant *variants;
  const onnxc_gpu_program *gpu; // NULL for the CPU alone.
  int32_t flushes_denormals;    // By default.

  // The inputs' shapes give values to the first symbols: the model's `dims`,
  // and then those that repeat a name and may differ. Steps set the others.
  int32_t symbol_count, input_symbol_count;
  // For each axis of each input in turn, the position of its symbol, or -1 if
  // its size is fixed.
  const int64_t *input_symbols;

  // These need only the inputs' shapes. They compute the symbols that stand for
  // formulas, check the relations between sizes, and fill the slots.
  onnxc_steps size_steps;
  int32_t slot_count, slot_term_count;
  const onnxc_slot_term *slot_terms;
  int32_t piece_count;
  const onnxc_piece *pieces;
  onnxc_steps run_steps;

  const onnxc_arena_top *arena_tops;
  onnxc_dynamic_memory dynamic;
  onnxc_static_heap static_heap;
  onnxc_weights weights;
  onnxc_known_strings strings;
  onnxc_state_layout state;
} onnxc_program_data;

extern const onnxc_program_data onnxc_program
    __attribute__((visibility("hidden")));

//===--- Called by kernels ------------------------------------------------===//

// Reads a streamed panel into a thread's workspace, behind a cache line that
// says which one is there, and returns its place.
char *onnxc_runtime_panel(onnxc_context *context, char *workspace,
                          const char *weight, int64_t bytes);

// Fails the run as invalid input. In `format`, {0} and {1} stand for `first`
// and `second`, and {{ for a brace. Any thread may call it.
void onnxc_runtime_reject(onnxc_context *context, const char *format,
                          int64_t first, int64_t second);
// Likewise, in the name of the running launch's node at this position.
void onnxc_runtime_reject_node(onnxc_context *context, int64_t position,
                               const char *format, int64_t first,
                               int64_t second);

#endif
