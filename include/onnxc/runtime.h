/* The C interface of a compiled model.
 *
 * Everything here is a type or an inline function: the runtime is inside the
 * artifact, and there is nothing else to link.
 *
 *   onnxc_context *context;
 *   onnxc_create(classifier_model(), NULL, &context);
 *   if (onnxc_run(context, inputs, outputs) != ONNXC_OK)
 *     puts(onnxc_message(context));
 *   onnxc_destroy(context);
 *
 * Structs that start with `struct_size`, and those that a model points to one
 * by one, may gain members at their end. Enumerations may gain values. */

#ifndef ONNXC_RUNTIME_H
#define ONNXC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONNXC_ABI_VERSION 1

/* A shared library exports `const onnxc_model *onnxc_entry(void)` too. */
#define ONNXC_ENTRY_SYMBOL "onnxc_entry"

/* In place of a byte count that depends on a dimension with no upper bound. */
#define ONNXC_UNBOUNDED UINT64_MAX

/* The seed zero, in options where zero itself means that none is given. */
#define ONNXC_SEED_ZERO (UINT64_C(1) << 63)

typedef enum onnxc_status {
  ONNXC_OK = 0,
  ONNXC_INVALID_INPUT = 1,    /* A wrong type, shape or index. */
  ONNXC_INVALID_ARGUMENT = 2, /* A wrong option or output buffer. */
  ONNXC_UNSUPPORTED = 3,
  ONNXC_OVER_BUDGET = 4,      /* Or over the size of the caller's arena. */
  ONNXC_OUT_OF_RESOURCES = 5, /* The system refused memory or a thread. */
  ONNXC_CANCELLED = 6,
  ONNXC_DEVICE_ERROR = 7, /* A call of the GPU's driver failed. */
  ONNXC_STATE_FULL = 8,   /* The run would take a cache past its capacity. */
  ONNXC_BUSY = 9          /* Another call is using the context. */
} onnxc_status;

/* The numbers are those of ONNX's TensorProto.DataType. An element of fewer
 * than eight bits lies in the low bits of a byte of its own. */
typedef enum onnxc_type {
  ONNXC_FLOAT = 1,
  ONNXC_UINT8 = 2,
  ONNXC_INT8 = 3,
  ONNXC_UINT16 = 4,
  ONNXC_INT16 = 5,
  ONNXC_INT32 = 6,
  ONNXC_INT64 = 7,
  ONNXC_STRING = 8, /* Each element is an onnxc_string. */
  ONNXC_BOOL = 9,
  ONNXC_FLOAT16 = 10,
  ONNXC_DOUBLE = 11,
  ONNXC_UINT32 = 12,
  ONNXC_UINT64 = 13,
  ONNXC_BFLOAT16 = 16,
  ONNXC_FLOAT8E4M3FN = 17,
  ONNXC_FLOAT8E4M3FNUZ = 18,
  ONNXC_FLOAT8E5M2 = 19,
  ONNXC_FLOAT8E5M2FNUZ = 20,
  ONNXC_UINT4 = 21,
  ONNXC_INT4 = 22,
  ONNXC_FLOAT4E2M1 = 23,
  ONNXC_FLOAT8E8M0 = 24,
  ONNXC_UINT2 = 25,
  ONNXC_INT2 = 26
} onnxc_type;

/* UTF-8. Those that a run gives are also followed by a zero byte. */
typedef struct onnxc_string {
  const char *data;
  size_t length;
} onnxc_string;

typedef enum onnxc_kind {
  ONNXC_TENSOR = 0,
  ONNXC_SEQUENCE = 1,
  ONNXC_OPTIONAL = 2,
  ONNXC_MAP = 3
} onnxc_kind;

typedef enum onnxc_device { ONNXC_CPU = 0, ONNXC_CUDA = 1 } onnxc_device;

/* An input or an output.
 *
 * A tensor is dense and row-major, aligned for its element type. For the other
 * kinds, `data` points to `count` values that each have their own shape: the
 * elements of a sequence, none or one for an optional, and for a map its keys
 * and then its values. `type` is that of the innermost tensors or values.
 *
 * An artifact that uses a GPU also takes a tensor of numbers on that device: as
 * an input, and as an output that has a buffer and whose size does not depend
 * on data.
 *
 * Of an output the caller sets only `device`, `buffer` and `capacity`, and a
 * run sets the rest. With no buffer, the context holds the result. It always
 * holds the text of strings, and what the items of a container point to. What
 * an output points to in the context is valid until the next call on that
 * context.
 */
typedef struct onnxc_value {
  int32_t kind;   /* onnxc_kind */
  int32_t device; /* onnxc_device */
  int32_t type;   /* onnxc_type */
  int32_t rank;
  const int64_t *shape;
  const void *data;
  size_t count;
  void *buffer;    /* It must not overlap an input or another output. */
  size_t capacity; /* In bytes. */
} onnxc_value;

/* Threads that contexts can share: a pool of onnxc_create_pool, or your own. */
typedef struct onnxc_executor {
  /* Calls job(argument, i) once for each i below count, on any threads and in
   * any order, and returns when all have. Jobs never wait for each other. */
  void (*parallel_for)(struct onnxc_executor *self,
                       void (*job)(void *argument, int32_t i), void *argument,
                       int32_t count);
  int32_t threads;
  void *user;
} onnxc_executor;

typedef struct onnxc_allocator {
  /* Returns NULL on failure. */
  void *(*allocate)(void *user, size_t bytes, size_t alignment);
  void (*release)(void *user, void *memory);
  void *user;
} onnxc_allocator;

/* Start from onnxc_default_options(); zero is the default of every member. What
 * the options point to must outlive the context, except `message`. */
typedef struct onnxc_options {
  size_t struct_size;
  /* By default the executor's threads, or the CPUs that the process's affinity
   * and its cgroup's quota allow, but no more than fit the budget. */
  int32_t threads;
  /* Keeps denormal floats even if the model was compiled to flush them. */
  int32_t keep_denormals;
  onnxc_executor *executor;
  /* The most bytes for weights, arena, held outputs, what depends on data, the
   * context and its own threads. By default the model's. */
  uint64_t memory_budget;
  /* Scratch memory, which models that take turns can share. */
  void *arena;
  size_t arena_bytes;
  const onnxc_allocator *allocator;
  /* For an artifact whose weights are not embedded: a file, or its content. */
  const char *weights_path;
  const void *weights;
  size_t weights_bytes;
  /* Receives the reason if the context cannot be created. */
  char *message;
  size_t message_capacity;
  /* Contexts with equal seeds draw equal random numbers, run after run. With
   * none, only the nodes that have a seed of their own do. */
  uint64_t seed;
  /* For an artifact that uses a GPU: the most bytes there, by default the
   * model's; a CUstream of the device's primary context, by default one of the
   * context's own; and the number of the device. */
  uint64_t cuda_memory_budget;
  void *cuda_stream;
  int32_t cuda_device;
  /* Treats denormal floats as zero, which some CPUs compute much faster. */
  int64_t flush_denormals;
} onnxc_options;

/* One dimension of an input or an output. */
typedef struct onnxc_dim {
  /* NULL if it is fixed. An output's may be a formula, such as "2*seq + 1", or
   * "?" if it depends on data. */
  const char *name;
  int64_t min, max;
  /* Its position in the model's `dims`, or -1 if it is not one of them. */
  int64_t index;
} onnxc_dim;

/* The shape of a container's port has one dimension, which is its count. */
typedef struct onnxc_port {
  const char *name;
  int32_t kind; /* onnxc_kind */
  int32_t type; /* onnxc_type */
  /* -1 if it may differ between items or between runs. onnxc_measure gives
   * such an output that rank too. */
  int32_t rank;
  const onnxc_dim *shape;
  /* Only of a container: what it holds. A map has keys too. */
  const struct onnxc_port *item, *keys;
} onnxc_port;

typedef struct onnxc_launch {
  const char *kernel;
  const char *strategy;
  int32_t node_count;
  const char *const *nodes; /* The names of the ONNX nodes that it computes. */
  int32_t device;           /* onnxc_device */
} onnxc_launch;

/* One launch of one run. */
typedef struct onnxc_event {
  int32_t launch;      /* Its position among the model's. */
  int32_t threads;     /* How many worked on it. */
  uint64_t start, end; /* Nanoseconds of the system's monotonic clock. */
  /* Of a kernel on the CPU: the arithmetic of its product, done directly, and
   * the size of the tensors that it reads and writes. */
  int64_t flops, bytes;
} onnxc_event;

typedef void onnxc_tracer(void *user, const onnxc_event *event);

/* The state of one run at a time. Different contexts can run at once. While one
 * thread is in a call on a context, another's call returns ONNXC_BUSY, or waits
 * if it has no status; only onnxc_cancel and the calls that take a const
 * context go ahead. A forked child can use and destroy the contexts that it
 * inherits. */
typedef struct onnxc_context onnxc_context;

/* Use the inline functions below instead. */
typedef struct onnxc_functions {
  size_t struct_size;
  onnxc_status (*create)(const onnxc_options *, onnxc_context **);
  void (*destroy)(onnxc_context *);
  onnxc_status (*run)(onnxc_context *, const onnxc_value *, onnxc_value *);
  onnxc_status (*measure)(onnxc_context *, const onnxc_value *, onnxc_value *,
                          uint64_t *);
  const char *(*message)(const onnxc_context *);
  void (*cancel)(onnxc_context *);
  void (*profile)(onnxc_context *, uint64_t *);
  onnxc_status (*create_pool)(int32_t, onnxc_executor **);
  void (*destroy_pool)(onnxc_executor *);
  onnxc_status (*memory_needed)(onnxc_context *, const onnxc_value *,
                                uint64_t *);
  void (*profile_memory)(onnxc_context *, uint64_t *);
  void (*trace)(onnxc_context *, onnxc_tracer *, void *);
  int64_t (*state_length)(const onnxc_context *);
  onnxc_status (*rewind)(onnxc_context *, int64_t);
  onnxc_status (*save_state)(onnxc_context *, void *, size_t, size_t *);
  onnxc_status (*restore_state)(onnxc_context *, const void *, size_t);
  const char *(*cpu)(const onnxc_context *);
} onnxc_functions;

/* One of a model's `metadata_props`. */
typedef struct onnxc_property {
  onnxc_string key, value;
} onnxc_property;

/* In place of the version of a model whose file gives none. */
#define ONNXC_NO_VERSION INT64_MAX

/* What the ONNX file says about its model. Each text has the file's bytes,
 * whatever those are, and is followed by a zero byte. */
typedef struct onnxc_metadata {
  size_t struct_size;
  onnxc_string producer_name, producer_version, domain, description;
  onnxc_string graph_name, graph_description;
  int64_t version;
  size_t property_count;
  const onnxc_property *properties; /* In the order of their keys. */
} onnxc_metadata;

/* A compiled model. It is constant, and all its contexts share its weights. */
typedef struct onnxc_model {
  size_t struct_size;
  int32_t abi_version;
  const onnxc_functions *functions;
  const char *name;
  const char *compiler_version;
  const char *triple;
  const char *cpu; /* Or several, with commas between them. */
  int32_t input_count, output_count, dim_count, launch_count;
  const onnxc_port *const *inputs;
  const onnxc_port *const *outputs;
  /* The free dimensions, which the inputs and the state decide. */
  const onnxc_dim *dims;
  const onnxc_launch *const *launches;
  uint64_t weights_bytes;
  /* An arena of activation_bytes + threads * workspace_bytes fits any input.
   * Strings, containers and sizes that depend on data use the allocator. */
  uint64_t activation_bytes, workspace_bytes, arena_alignment;
  uint64_t memory_budget; /* That it was compiled for, or zero. */
  /* What a budget counts beside the arena: the context with its state and
   * the weights that are resident, and each thread that the context starts. */
  uint64_t fixed_bytes, thread_bytes;
  const char *weights_file; /* Its name, or NULL if the weights are embedded. */
  /* The oldest GPU that it runs on, such as "sm_80"; NULL if it needs none. */
  const char *gpu;
  /* On that: its budget or zero, its weights with the context, and its arena.
   */
  uint64_t cuda_memory_budget, cuda_fixed_bytes, cuda_arena_bytes;
  /* What a context keeps between runs, by the names of the inputs that it
   * stands for. The most that a dimension can be is its capacity. */
  int32_t state_count;
  const onnxc_port *const *state;
  uint64_t state_bytes;
  const onnxc_metadata *metadata; /* Read it with onnxc_metadata_of. */
} onnxc_model;

typedef struct onnxc_attribute {
  const char *name;
  onnxc_value value; /* A tensor; a number or a string has rank zero. */
} onnxc_attribute;

/* What the function of a custom op gets. All of it lasts until that returns. */
typedef struct onnxc_call {
  size_t struct_size;
  const char *node;
  int32_t input_count, output_count, attribute_count;
  const onnxc_value *inputs; /* One that is left out is an empty optional. */
  const onnxc_attribute *attributes;
  /* Call it once for each output, and fill the buffer that it returns. NULL
   * means that the run has failed, and the function should return. */
  void *(*output)(const struct onnxc_call *call, int32_t index, int32_t rank,
                  const int64_t *shape);
} onnxc_call;

/* Returns NULL, or a message that fails the run. Contexts may call it at once.
 */
typedef const char *onnxc_custom_op(const onnxc_call *call);

/* A context starts with a pointer to its model. */
static inline const onnxc_model *onnxc_model_of(const onnxc_context *context) {
  return *(const onnxc_model *const *)(const void *)context;
}

/* It is empty for an artifact of onnxc 0.1.0. */
static inline const onnxc_metadata *
onnxc_metadata_of(const onnxc_model *model) {
  static const onnxc_metadata none = {
      sizeof none, {"", 0}, {"", 0},          {"", 0}, {"", 0},
      {"", 0},     {"", 0}, ONNXC_NO_VERSION, 0,       NULL};
  return model->struct_size > offsetof(onnxc_model, metadata) ? model->metadata
                                                              : &none;
}

/* The value of one of the model's `metadata_props`, or NULL. */
static inline const onnxc_string *onnxc_find_property(const onnxc_model *model,
                                                      const char *key) {
  const onnxc_metadata *metadata = onnxc_metadata_of(model);
  for (size_t i = 0; i < metadata->property_count; ++i) {
    const onnxc_property *property = &metadata->properties[i];
    size_t same = 0;
    while (key[same] && key[same] == property->key.data[same])
      ++same;
    if (!key[same] && same == property->key.length)
      return &property->value;
  }
  return NULL;
}

static inline onnxc_options onnxc_default_options(void) {
  onnxc_options options = {
      sizeof options, 0, 0,    NULL, 0, NULL, 0,    NULL, NULL,
      NULL,           0, NULL, 0,    0, 0,    NULL, 0,    0};
  return options;
}

/* An input tensor on the CPU. */
static inline onnxc_value onnxc_input(onnxc_type type, int32_t rank,
                                      const int64_t *shape, const void *data) {
  onnxc_value value = {ONNXC_TENSOR, ONNXC_CPU, type, rank, shape,
                       data,         0,         NULL, 0};
  return value;
}

/* An input sequence, optional or map on the CPU. */
static inline onnxc_value onnxc_container(onnxc_kind kind, size_t count,
                                          const onnxc_value *items) {
  onnxc_value value = {kind, ONNXC_CPU, 0, 0, NULL, items, count, NULL, 0};
  return value;
}

/* An output on the CPU, written to `buffer`; with NULL, held by the context. */
static inline onnxc_value onnxc_output(void *buffer, size_t capacity) {
  onnxc_value value = {ONNXC_TENSOR, ONNXC_CPU, 0,      0,       NULL,
                       NULL,         0,         buffer, capacity};
  return value;
}

/* `options` may be NULL. On failure, *context is NULL. */
static inline onnxc_status onnxc_create(const onnxc_model *model,
                                        const onnxc_options *options,
                                        onnxc_context **context) {
  return model->functions->create(options, context);
}

/* Cancels a run that another thread is in, and waits for it. */
static inline void onnxc_destroy(onnxc_context *context) {
  if (context)
    onnxc_model_of(context)->functions->destroy(context);
}

/* Both arrays are in the model's order. After a failure the outputs hold
 * nothing of use, the state is as it was, and the context can run again. */
static inline onnxc_status onnxc_run(onnxc_context *context,
                                     const onnxc_value *inputs,
                                     onnxc_value *outputs) {
  return onnxc_model_of(context)->functions->run(context, inputs, outputs);
}

/* From the inputs' shapes alone, gives the outputs' types and shapes, and the
 * size of the arena for this context's threads. Either may be NULL. A dimension
 * that depends on data is -1. */
static inline onnxc_status onnxc_measure(onnxc_context *context,
                                         const onnxc_value *inputs,
                                         onnxc_value *outputs,
                                         uint64_t *arena_bytes) {
  return onnxc_model_of(context)->functions->measure(context, inputs, outputs,
                                                     arena_bytes);
}

/* The least budget under which this context can run inputs of these shapes,
 * into the caller's buffers. What depends on data comes on top. */
static inline onnxc_status onnxc_memory_needed(onnxc_context *context,
                                               const onnxc_value *inputs,
                                               uint64_t *bytes) {
  return onnxc_model_of(context)->functions->memory_needed(context, inputs,
                                                           bytes);
}

/* The tokens in the cache of a model that was compiled with --state: the most
 * that a dimension of its state has grown to. Without the flag it is -1. */
static inline int64_t onnxc_state_length(const onnxc_context *context) {
  return onnxc_model_of(context)->functions->state_length(context);
}

/* Cuts the cache back to its first tokens. A length of zero resets any state to
 * that of a new context: empty, or all zeros. */
static inline onnxc_status onnxc_rewind(onnxc_context *context,
                                        int64_t length) {
  return onnxc_model_of(context)->functions->rewind(context, length);
}

/* Gives the size of the saved state, and writes that to `buffer` unless it is
 * NULL. Any artifact of the same model can restore it, and no other. */
static inline onnxc_status onnxc_save_state(onnxc_context *context,
                                            void *buffer, size_t capacity,
                                            size_t *bytes) {
  return onnxc_model_of(context)->functions->save_state(context, buffer,
                                                        capacity, bytes);
}

/* After a failure the state is as it was. */
static inline onnxc_status
onnxc_restore_state(onnxc_context *context, const void *saved, size_t bytes) {
  return onnxc_model_of(context)->functions->restore_state(context, saved,
                                                           bytes);
}

/* The one of the model's CPUs whose code this context runs. */
static inline const char *onnxc_cpu(const onnxc_context *context) {
  return onnxc_model_of(context)->functions->cpu(context);
}

/* Why the last call failed; empty if it did not. */
static inline const char *onnxc_message(const onnxc_context *context) {
  return onnxc_model_of(context)->functions->message(context);
}

/* Ends the run in progress, if there is one. Any thread may call it. */
static inline void onnxc_cancel(onnxc_context *context) {
  onnxc_model_of(context)->functions->cancel(context);
}

/* Makes each run add to nanoseconds[i] the time of launch i. NULL stops it. */
static inline void onnxc_profile(onnxc_context *context,
                                 uint64_t *nanoseconds) {
  onnxc_model_of(context)->functions->profile(context, nanoseconds);
}

/* Makes each run call `tracer` after each launch. NULL stops it. */
static inline void onnxc_trace(onnxc_context *context, onnxc_tracer *tracer,
                               void *user) {
  onnxc_model_of(context)->functions->trace(context, tracer, user);
}

/* Makes each run add to bytes[i] by how much launch i raises the peak of the
 * memory that depends on data. NULL stops it. */
static inline void onnxc_profile_memory(onnxc_context *context,
                                        uint64_t *bytes) {
  onnxc_model_of(context)->functions->profile_memory(context, bytes);
}

/* A pool that contexts of any model can use. While one run has it, another
 * works on its own thread. Its code is `model`'s, which must stay loaded. */
static inline onnxc_status onnxc_create_pool(const onnxc_model *model,
                                             int32_t threads,
                                             onnxc_executor **pool) {
  return model->functions->create_pool(threads, pool);
}

static inline void onnxc_destroy_pool(const onnxc_model *model,
                                      onnxc_executor *pool) {
  model->functions->destroy_pool(pool);
}

#ifdef __cplusplus
}
#endif

#endif
