// What the files of the runtime share.
//
// They read `onnxc_program` by name rather than through a context. In firmware
// it is a constant while they are compiled, so what a model has no use for
// drops out.

#ifndef ONNXC_RUNTIME_INTERNAL_H
#define ONNXC_RUNTIME_INTERNAL_H

#include "Program.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { CACHE_LINE = 64, MAX_THREADS = 1024 };
#ifdef __linux__
enum { MAX_PATH = 4096 };
#else
enum { MAX_PATH = 1 }; // There are no files, and the stack is small.
#endif

// It is never zero, and a forked child's threads have none of the parent's.
typedef int32_t thread_id;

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

  // The buffers of the state, and the size of each dimension in it. That is
  // negative for a dimension that the state does not have, or not yet.
  char *state;
  int64_t *state_dims;
  bool is_state_new;
  bool current_buffer; // Which of a state's two buffers holds its value.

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
  int64_t *dims, *slots;
  void **ports;
  const onnxc_value *inputs;
  onnxc_value *outputs;
  struct string_table *strings;
  struct collector *collector;
  char message[512];
};

// What a context does where its artifact uses a GPU.
typedef struct gpu_hooks {
  bool (*open)(onnxc_context *context);
  // Also after `open` has failed.
  void (*close)(onnxc_context *context);
  // Runs the steps, with all that must surround them.
  void (*run)(onnxc_context *context);
} gpu_hooks;
extern const gpu_hooks onnxc_runtime_gpu_hooks;

//===--- Budget.c ---------------------------------------------------------===//

// Settles the number of threads, and what they and the context cost.
void fit_threads(onnxc_context *context);
// Where the shapes have bounds, makes the arena now, so that no run allocates.
void reserve_ahead(onnxc_context *context);
// Makes the arena and the held outputs at least this large, within the budget.
bool reserve(onnxc_context *context, uint64_t arena_bytes, uint64_t held_bytes);
void *allocate(const onnxc_options *options, uint64_t bytes);
void release(const onnxc_options *options, void *memory);

//===--- Dynamic.c --------------------------------------------------------===//

// What to take where `needed` bytes would do, and `wished` spare later
// allocations: of that surplus, no more than half of what the budget has left.
uint64_t with_surplus(uint64_t needed, uint64_t wished, uint64_t taken,
                      uint64_t budget);
// Makes a block at least this large. With `keeping`, its content survives.
void reserve_block(onnxc_context *context, int64_t index, int64_t bytes,
                   bool keeping);
// Workspace whose size for each thread depends on data.
char *reserve_workspace(onnxc_context *context, int64_t bytes);
// Memory that lasts until the next run begins. NULL if this one has failed.
void *heap_extend(onnxc_context *context, uint64_t bytes);
bool heap_contains(const onnxc_context *context, const void *memory);
void empty_heap(onnxc_context *context);
// Gives the heap and the blocks back to the allocator.
void release_dynamic(onnxc_context *context);

//===--- Collector.c ------------------------------------------------------===//

// The same as `heap_extend`, but in a loop it may last only for the trip.
void *heap_allocate(onnxc_context *context, uint64_t bytes);
// Makes what that gave last survive for as long as the loop's results refer to
// it: a string by its number, or an item by its address.
void register_string(onnxc_context *context, uint64_t number);
void register_item(onnxc_context *context);

//===--- Ownership.c ------------------------------------------------------===//

// Whether this thread has become the owner, and whether it took over from one
// that did not survive a fork.
typedef enum claim_result { REFUSED, CLAIMED, INHERITED } claim_result;
claim_result claim_ownership(_Atomic thread_id *owner);
static inline void release_ownership(_Atomic thread_id *owner) {
  atomic_store_explicit(owner, 0, memory_order_release);
}
// These surround each call on a context. The first is false if another call is
// in progress, and the second returns `status`.
bool enter_context(onnxc_context *context);
onnxc_status leave_context(onnxc_context *context, onnxc_status status);
// Waits for other threads. False if the call in progress is this thread's own.
bool await_context(onnxc_context *context, bool cancels);
// Whether the context's message is about another thread's call.
bool was_refused(const onnxc_context *context);

//===--- Processor.c ------------------------------------------------------===//

bool choose_variant(onnxc_context *context);

//===--- Weights.c --------------------------------------------------------===//

bool open_weights(onnxc_context *context);
void close_weights(onnxc_context *context);
// Comes before each step that reads these weights. If they are external and
// damaged, it fails the run.
void check_weights_range(onnxc_context *context, int64_t offset, int64_t bytes);
// These surround a run, and fail it if the file of weights has become another.
bool check_weights_before_run(onnxc_context *context);
void check_weights_after_run(onnxc_context *context);

//===--- State.c ----------------------------------------------------------===//

bool open_state(onnxc_context *context);
// Before a run: checks that the state has the capacity for it, and points the
// ports to its buffers.
bool bind_state(onnxc_context *context);
// After a run that has not failed.
void commit_state(onnxc_context *context);
// Fails a call that needs a state, where the model has none.
onnxc_status fail_for_no_state(onnxc_context *context);
int64_t state_length(const onnxc_context *context);
onnxc_status rewind_state(onnxc_context *context, int64_t length);

// A dimension of a tensor of the state.
static inline int64_t size_in(const int64_t *dims, const onnxc_dim *dim) {
  return dim->index < 0 || dims[dim->index] < 0 ? dim->min : dims[dim->index];
}
// The buffer that holds the current value of a tensor of the state.
static inline char *state_buffer(const onnxc_context *context, int32_t i) {
  return context->state +
         onnxc_program.state.buffers[i].offsets[context->current_buffer];
}

//===--- SavedState.c -----------------------------------------------------===//

onnxc_status save_state(onnxc_context *context, void *buffer, size_t capacity,
                        size_t *bytes);
onnxc_status restore_state(onnxc_context *context, const void *saved,
                           size_t bytes);

//===--- Types.c ----------------------------------------------------------===//

const char *type_name(int64_t type);
const char *kind_name(int32_t kind);
// Of an element in a kernel's buffer, where a string is its number.
uint64_t type_bytes(int64_t type);

//===--- Run.c ------------------------------------------------------------===//

onnxc_status run(onnxc_context *context, const onnxc_value *inputs,
                 onnxc_value *outputs);
onnxc_status measure(onnxc_context *context, const onnxc_value *inputs,
                     onnxc_value *outputs, uint64_t *arena_bytes);
onnxc_status memory_needed(onnxc_context *context, const onnxc_value *inputs,
                           uint64_t *bytes);

//===--- Launch.c ---------------------------------------------------------===//

static inline bool is_timed(const onnxc_context *context) {
  return context->profile || context->tracer;
}
// Each thread gets so many bytes of the workspace. Their first word is zero at
// the thread's first call: a kernel can note there what it leaves for the next.
void launch_kernel(onnxc_context *context, int32_t index,
                   const onnxc_kernel *kernel, void *const *buffers,
                   char *workspace, int64_t workspace_bytes);
// An event that starts now, and its end: it is added to the profiles that were
// asked for.
onnxc_event begin_event(const onnxc_context *context, int64_t launch);
void end_event(onnxc_context *context, onnxc_event *event);
// Sets this thread's floating-point mode for kernels, and returns the old one.
uint32_t enter_float_mode(const onnxc_context *context);
void leave_float_mode(uint32_t saved);

//===--- Message.c --------------------------------------------------------===//

// These know %s, and %d for an int64_t. `fail` returns false; the first failure
// of a run keeps its status and message.
bool fail(onnxc_context *context, onnxc_status status, const char *format, ...);
void append(onnxc_context *context, const char *format, ...);
void append_list(onnxc_context *context, const char *format, va_list arguments);
void append_shape(onnxc_context *context, int64_t rank, const int64_t *shape);

//===--- Pool.c -----------------------------------------------------------===//

size_t pool_bytes(int32_t threads);
// Builds a pool in `memory`. Returns NULL if a thread cannot be started.
onnxc_executor *start_pool(void *memory, int32_t threads);
void stop_pool(onnxc_executor *executor);

//===--- The system's files -----------------------------------------------===//

extern const onnxc_allocator system_allocator;
int32_t system_cpu_count(void);
uint64_t system_nanoseconds(void);
// It differs from call to call, in any process. Firmware has none, and gives 0.
uint64_t system_entropy(void);
// The thread blocks all signals but those of its own faults. Zero on failure.
thread_id system_start_thread(uintptr_t *thread, void *(*entry)(void *),
                              void *argument);
void system_join_thread(uintptr_t thread);
thread_id system_this_thread(void);
// Whether it is alive, and in this process.
bool system_has_thread(thread_id thread);
void system_yield(void);
// Sleeps while *word is `expected`, until woken. It may also return early.
void system_wait(_Atomic uint32_t *word, uint32_t expected);
void system_wake(_Atomic uint32_t *word);
// As printf's %g and as strtod, in the C locale. The second returns the end.
void system_format_real(char text[32], double value, int digits);
const char *system_parse_real(const char *text, double *value);
// A library stays loaded. Both give NULL for what is not there.
void *system_load_library(const char *name);
void *system_find_symbol(void *library, const char *name);
// Lets the system drop the pages of a file that are no longer needed.
void system_evict(const void *memory, uint64_t bytes);
// A file is negative if it cannot be opened, and a mapping NULL.
int64_t system_open(const char *path);
void system_close(int64_t file);
bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset);
const char *system_map(int64_t file, uint64_t bytes);
void system_unmap(const char *memory, uint64_t bytes);
// What tells a file from its earlier self. Times are in nanoseconds; renaming
// it moves only the second.
typedef struct file_stamp {
  uint64_t size, written, changed;
} file_stamp;
bool system_stamp(int64_t file, file_stamp *stamp);
// Whether any change from now on must give the file another stamp.
bool system_is_settled(const file_stamp *stamp);
// The path of `name` in a folder that holds this code. Place 0 is that of the
// file itself, and those of the links to it follow. After the last it is NULL.
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place);
// Gives each line of a text file to `visit`, until that returns true. A line is
// cut off if it does not fit `line`.
bool system_find_line(const char *path, char line[MAX_PATH],
                      bool (*visit)(char *line, void *user), void *user);

static inline bool stopped(const onnxc_context *context) {
  return atomic_load_explicit(&context->status, memory_order_relaxed) !=
         ONNXC_OK;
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
