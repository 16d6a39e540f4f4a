// The context, which all modules of the runtime share.
//
// They read `onnxc_program` by name rather than through a context. In firmware
// it is a constant while they are compiled, so what a model has no use for
// drops out.

#ifndef ONNXC_RUNTIME_INTERNAL_H
#define ONNXC_RUNTIME_INTERNAL_H

#include "Program.h"
#include "System.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { CACHE_LINE = 64, MAX_THREADS = 1024 };

// Memory that grows to the largest size asked of it.
typedef struct block {
  char *memory;
  uint64_t bytes;
} block;

// One thread's part of a launch.
typedef struct share {
  _Alignas(CACHE_LINE) _Atomic intptr_t next;
  int64_t end;
} share;

// What a context keeps of one sequence, besides the elements of its state.
typedef struct sequence {
  // The size of each dimension in its state. That is negative for the batch,
  // and for a dimension that the state does not have, or not yet.
  int64_t *dims;
  int64_t *rows;    // For each cache, how many its buffer has.
  int64_t position; // The tokens that it has been given.
  bool is_new;
  bool current_buffer; // Which of a state's two buffers holds its value.
} sequence;

// Sequences that a run takes through the steps as one batch, with their symbols
// and ports. A model with no state has only those.
typedef struct part {
  int64_t *dims;
  void **ports;
  sequence *first;
  int64_t count;
} part;

// Sequences in the order of a batch's rows.
typedef struct selection {
  sequence **items;
  int32_t count;
} selection;

struct onnxc_context {
  const onnxc_model *model; // First, as onnxc_model_of expects.
  _Atomic int status;       // Kernels poll it.
  onnxc_options options;    // With threads, executor and allocator filled in.
  const onnxc_variant *variant;
  void *pool;           // The memory of an executor that is the context's.
  uint64_t fixed_bytes; // Weights, the context, its state and threads.
  block arena, held_outputs;
  uint64_t *profile, *memory_profile;
  onnxc_tracer *tracer;
  void *tracer_user;
  uint64_t draws; // Of random numbers, over all runs.
  // The thread that is in a call, and the last that was turned away; or zero.
  _Atomic thread_id owner, refused;

  char *state;
  sequence *sequences;
  // All sequences, of which it counts those up to the last that has been used;
  // and those of onnxc_select, if any.
  selection all, selected;

  struct gpu *gpu;
  const char *weights, *mapping;
  int64_t weights_file; // Negative unless the weights come from a file.
  struct weights_checks *weights_checks; // Only for external weights.

  // Memory whose size depends on data. The last block is for workspace.
  block *blocks;
  struct chunk *heap, *heap_top;
  uint64_t planned_bytes, dynamic_bytes; // Together, what the budget counts.
  uint64_t dynamic_peak, profiled_peak;

  // The run in progress. The arrays follow the struct in its allocation.
  int64_t launch; // Whose kernel runs, or ran last.
  share *shares;
  int64_t *slots;
  // The whole batch, and a part for each of its sequences if they differ.
  part batch, *parts;
  int32_t part_count;
  const onnxc_value *inputs;
  onnxc_value *outputs;
  struct string_table *strings;
  struct collector *collector;
  char message[512];
};

// What a context does where its artifact uses a GPU.
typedef enum direction { ON_DEVICE, TO_DEVICE, TO_HOST } direction;

typedef struct gpu_hooks {
  // It allocates the state too.
  bool (*open)(onnxc_context *context);
  // Also after `open` has failed.
  void (*close)(onnxc_context *context);
  // Runs the steps, with all that must surround them.
  void (*run)(onnxc_context *context);
  // With no source, it writes zeros.
  void (*copy)(onnxc_context *context, void *to, const void *from,
               uint64_t bytes, direction direction);
  void (*wait_for_stream)(onnxc_context *context, void *stream);
} gpu_hooks;
extern const gpu_hooks onnxc_runtime_gpu_hooks;

// The parts of the run, which is the whole batch if that is not divided.
static inline int32_t count_parts(const onnxc_context *context) {
  return context->part_count > 0 ? context->part_count : 1;
}
static inline const part *part_at(const onnxc_context *context, int32_t i) {
  return context->part_count > 0 ? &context->parts[i] : &context->batch;
}

static inline onnxc_status status_of(const onnxc_context *context) {
  return (onnxc_status)atomic_load_explicit(&context->status,
                                            memory_order_relaxed);
}

static inline bool stopped(const onnxc_context *context) {
  return status_of(context) != ONNXC_OK;
}

static inline void cancel(onnxc_context *context) {
  int running = ONNXC_OK;
  atomic_compare_exchange_strong(&context->status, &running, ONNXC_CANCELLED);
}

// Each call that returns a status starts so.
static inline void forget_failure(onnxc_context *context) {
  context->message[0] = 0;
  atomic_store_explicit(&context->status, ONNXC_OK, memory_order_relaxed);
}

static inline void copy_bytes(void *to, const void *from, uint64_t bytes) {
  if (bytes > 0)
    __builtin_memcpy(to, from, bytes);
}

static inline uint64_t align_up(uint64_t bytes) {
  return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

#endif
