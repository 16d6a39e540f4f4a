// A compiled model's steps, as the data that Steps.c walks.
//
// Only kernels are code. Which kernel runs when, on which buffers, and how
// sizes follow from the inputs is all in these tables, so a model's length adds
// nothing to LLVM's work. lib/Artifact/StepTable.cpp fills them.

#ifndef ONNXC_STEP_TABLE_H
#define ONNXC_STEP_TABLE_H

#include "onnxc/runtime.h"

//===--- Sizes ------------------------------------------------------------===//

// A polynomial over the symbols of a run, as in lib/Support/Size.h.
typedef struct onnxc_size {
  int64_t constant;
  // NULL for a constant. The list ends with a coefficient of zero.
  const struct onnxc_term *terms;
} onnxc_size;

typedef enum onnxc_factor_kind {
  ONNXC_FACTOR_SYMBOL,
  ONNXC_FACTOR_FLOOR_DIV,
  ONNXC_FACTOR_MIN,
  ONNXC_FACTOR_MAX,
  ONNXC_FACTOR_BROADCAST,
} onnxc_factor_kind;

typedef struct onnxc_factor {
  onnxc_factor_kind kind;
  int32_t symbol;             // Its position among the run's symbols.
  const onnxc_size *operands; // The other kinds have two.
} onnxc_factor;

typedef struct onnxc_term {
  int64_t coefficient;
  int32_t factor_count;
  const onnxc_factor *factors;
} onnxc_term;

// A symbol that a step gives a value. Kernels rely on its bounds, so the value
// is clamped to them.
typedef struct onnxc_symbol {
  int32_t position;
  int64_t min, max;
} onnxc_symbol;

// Slots hold what the inputs' shapes decide, such as offsets in the arena. A
// slot is the greatest of its terms, and each of those is
// `slots[base] + size + threads * per_thread`.
typedef struct onnxc_slot_term {
  int32_t slot;
  int32_t base;     // Negative for none.
  int16_t is_first; // Whether it is the first term of its slot.
  int16_t differs_by_sequence;
  onnxc_size size, per_thread;
} onnxc_slot_term;

// The first slots. The shapes of all outputs follow each other.
enum { ONNXC_SLOT_ARENA, ONNXC_SLOT_GPU_ARENA, ONNXC_SLOT_OUTPUT_SHAPES };

//===--- Buffers ----------------------------------------------------------===//

typedef enum onnxc_storage {
  ONNXC_IN_NOTHING, // The address is NULL.
  ONNXC_IN_PORT,    // An input, an output or a buffer of the state.
  ONNXC_IN_WEIGHTS,
  ONNXC_IN_ARENA,
  ONNXC_IN_BLOCK, // Memory that grows, for sizes that depend on data.
  // The caller's buffer if that is on the same device, and else the arena.
  ONNXC_IN_PORT_OR_ARENA,
} onnxc_storage;

// Where a tensor starts.
typedef struct onnxc_operand {
  onnxc_storage storage;
  int32_t device; // onnxc_device
  // Of the port or the block. In the arena of a model that runs in lockstep: of
  // the slot that has the bytes of each sequence's part.
  int32_t index;
  int32_t slot;  // In the arena: the slot to add to `start`, if not negative.
  int64_t start; // Of the buffer, in the arena or the weights.
  int64_t bytes; // Of a weight.
  onnxc_size offset; // In bytes from the buffer's start.
} onnxc_operand;

// An operand of a routine, with what makes it an `onnxc_tensor`.
typedef struct onnxc_tensor_operand {
  onnxc_operand data;
  int32_t type, rank;
  const onnxc_size *shape;
} onnxc_tensor_operand;

//===--- Kernels and routines ---------------------------------------------===//

// Does the tasks from `begin` to `end`. Tasks write to disjoint memory, and
// give the same result however they are dealt out. It returns early, with tasks
// left undone, once the context's status is a failure.
typedef void onnxc_kernel_function(onnxc_context *context,
                                   const int64_t *symbols, void *const *buffers,
                                   int64_t begin, int64_t end, void *workspace);

typedef struct onnxc_kernel {
  onnxc_kernel_function *function;
  onnxc_size tasks, cycles; // How its work divides, and an estimate of it.
  onnxc_size flops, bytes;  // For an `onnxc_event`.
  // If there is a fast path, it runs instead where `mismatch` is zero.
  const struct onnxc_kernel *fast_path;
  onnxc_size mismatch;
} onnxc_kernel;

// Routines.h lists them.
struct onnxc_routine_call;
typedef void onnxc_routine(const struct onnxc_routine_call *call);

//===--- Steps ------------------------------------------------------------===//

typedef struct onnxc_steps {
  const struct onnxc_step *first;
  int32_t count;
} onnxc_steps;

// In the four steps that take time, `launch` is the position among the model's
// `launches`.

// Runs a kernel of the CPU.
typedef struct onnxc_launch_step {
  int32_t launch, kernel, operand_count;
  int32_t is_batched; // Whether it can serve sequences of any lengths at once.
  const onnxc_operand *operands;
  onnxc_operand workspace;
  onnxc_size workspace_bytes; // For each thread.
} onnxc_launch_step;

// Starts a kernel of the GPU, which takes the operands and then the sizes.
typedef struct onnxc_dispatch_step {
  int32_t launch, kernel, operand_count, size_count;
  const onnxc_operand *operands;
  const onnxc_size *sizes;
  onnxc_size blocks;
} onnxc_dispatch_step;

// Copies from the first operand to the second. A port is on the device that the
// caller names.
typedef struct onnxc_transfer_step {
  int32_t launch;
  const onnxc_operand *operands;
  onnxc_size bytes;
} onnxc_transfer_step;

typedef struct onnxc_call_step {
  int32_t launch, tensor_count, parameter_count;
  int32_t total_rank; // Of the tensors.
  onnxc_routine *routine;
  onnxc_custom_op *function; // For the routine that calls a custom op.
  const onnxc_tensor_operand *tensors;
  const onnxc_size *parameters;
} onnxc_call_step;

typedef struct onnxc_branch_step {
  onnxc_operand condition;
  onnxc_steps if_true, if_false;
} onnxc_branch_step;

// Repeats while the index is below the limit, and the condition holds or is
// absent.
typedef struct onnxc_loop_step {
  const onnxc_operand *condition;
  onnxc_symbol index;
  onnxc_size limit;
  onnxc_steps body;
} onnxc_loop_step;

// Makes a block at least this large.
typedef struct onnxc_reserve_step {
  int32_t device, block, keeps_content;
  onnxc_size bytes;
} onnxc_reserve_step;

// Gives a symbol the value of an i64 that a kernel has computed.
typedef struct onnxc_bind_step {
  onnxc_symbol symbol;
  onnxc_operand value;
} onnxc_bind_step;

typedef struct onnxc_assign_step {
  onnxc_symbol symbol;
  onnxc_size value;
} onnxc_assign_step;

typedef enum onnxc_relation {
  ONNXC_EQUAL,
  ONNXC_AT_MOST,
  ONNXC_EQUAL_OR_ONE,
} onnxc_relation;

// Fails the run as invalid input unless `lhs` has the relation to `rhs`.
typedef struct onnxc_require_step {
  onnxc_relation relation;
  onnxc_size lhs, rhs;
  const char *message; // A format for `onnxc_runtime_reject`.
} onnxc_require_step;

// Fails the run if a node's result has more elements than any memory holds.
typedef struct onnxc_limit_step {
  int32_t rank;
  const onnxc_size *shape;
  uint64_t most_elements;
  const char *node;
} onnxc_limit_step;

typedef enum onnxc_step_kind {
  ONNXC_STEP_LAUNCH,
  ONNXC_STEP_DISPATCH,
  ONNXC_STEP_TRANSFER,
  ONNXC_STEP_CALL,
  ONNXC_STEP_BRANCH,
  ONNXC_STEP_LOOP,
  ONNXC_STEP_RESERVE,
  ONNXC_STEP_BIND,
  ONNXC_STEP_ASSIGN,
  ONNXC_STEP_REQUIRE,
  ONNXC_STEP_LIMIT,
} onnxc_step_kind;

typedef struct onnxc_step {
  onnxc_step_kind kind;
  union {
    onnxc_launch_step launch;
    onnxc_dispatch_step dispatch;
    onnxc_transfer_step transfer;
    onnxc_call_step call;
    onnxc_branch_step branch;
    onnxc_loop_step loop;
    onnxc_reserve_step reserve;
    onnxc_bind_step bind;
    onnxc_assign_step assign;
    onnxc_require_step require;
    onnxc_limit_step limit;
  } as;
} onnxc_step;

#endif
