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
 * A later release may add values to an enumeration. It may add members to the
 * end of onnxc_port, onnxc_launch and each struct that has a `struct_size`. */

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

/* The value of a byte count that depends on a dimension with no upper bound. */
#define ONNXC_UNBOUNDED UINT64_MAX

/* Asks for a seed of zero, since 0 in onnxc_options.seed means "no seed". */
#define ONNXC_SEED_ZERO (UINT64_C(1) << 63)

typedef enum onnxc_status {
  ONNXC_OK = 0,
  ONNXC_INVALID_INPUT = 1,    /* A wrong type, shape or index. */
  ONNXC_INVALID_ARGUMENT = 2, /* A wrong option or output buffer. */
  ONNXC_UNSUPPORTED = 3,
  ONNXC_OVER_BUDGET = 4,      /* Or the caller's arena is too small. */
  ONNXC_OUT_OF_RESOURCES = 5, /* The system refused memory or a thread. */
  ONNXC_CANCELLED = 6,
  ONNXC_DEVICE_ERROR = 7, /* A call of the GPU's driver failed. */
  ONNXC_STATE_FULL = 8,   /* The run would take a cache past its capacity. */
  ONNXC_BUSY = 9          /* Another call is using the context. */
} onnxc_status;

/* The numbers are those of ONNX's TensorProto.DataType. Types of fewer than
 * eight bits are not packed: each element is in the low bits of one byte. */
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

/* UTF-8 text. In the outputs of a run, a zero byte follows the text. */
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
 * A tensor is dense and row-major, aligned for its element type. For a
 * container, `data` points to `count` onnxc_values, each with its own shape:
 * the items of a sequence, zero or one item for an optional, or the keys and
 * then the values of a map. A container's `type` is the element type of its
 * innermost tensors, or of a map's values.
 *
 * If the artifact uses a GPU, a numeric input may be in the GPU's memory. So
 * may a numeric output, if it has a buffer and its size does not depend on
 * data.
 *
 * For an output, the caller sets `device`, `buffer` and `capacity`, and the run
 * sets the other members. If there is no buffer, the result is in memory that
 * the context owns. The text of strings and the data of a container's items are
 * always in such memory. It is valid until the next call on the context.
 */
typedef struct onnxc_value {
  int32_t kind;   /* onnxc_kind */
  int32_t device; /* onnxc_device */
  int32_t type;   /* onnxc_type */
  int32_t rank;
  const int64_t *shape;
  const void *data;
  size_t count;
  void *buffer;    /* Must not overlap an input or another output. */
  size_t capacity; /* In bytes. */
} onnxc_value;

/* A thread pool for contexts to share: from onnxc_create_pool, or your own. */
typedef struct onnxc_executor {
  /* Calls job(argument, i) once for each i below count, on any threads and in
   * any order, and returns when all calls have returned. Jobs never wait for
   * each other. */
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

/* Start from onnxc_default_options(); zero is the default of every member.
 * Everything that the options point to, except `message`, must outlive the
 * context. */
typedef struct onnxc_options {
  size_t struct_size;
  /* The number of threads for a run. The default is the executor's number, or
   * else the number of CPUs that the process's affinity mask and cgroup quota
   * allow. The default is lowered until it fits the memory budget. */
  int32_t threads;
  /* Keeps denormal floats even if the model was compiled to flush them. */
  int32_t keep_denormals;
  onnxc_executor *executor;
  /* A limit in bytes on the sum of the weights, the arena, the context with its
   * threads and the outputs that it holds, and memory whose size depends on
   * data. The default is the budget that the model was compiled with. */
  uint64_t memory_budget;
  /* The caller's memory for intermediate tensors. Contexts that never run at
   * the same time can share it. By default the context allocates its own. */
  void *arena;
  size_t arena_bytes;
  const onnxc_allocator *allocator;
  /* For a model compiled with --weights external: the path of the weights file,
   * or its content. The default is the file beside the artifact. */
  const char *weights_path;
  const void *weights;
  size_t weights_bytes;
  /* Receives the reason if the context cannot be created. */
  char *message;
  size_t message_capacity;
  /* Contexts with equal seeds draw equal random numbers, run after run. With no
   * seed, only nodes that have a `seed` attribute are repeatable. */
  uint64_t seed;
  /* The limit in bytes on GPU memory. The default is the model's. */
  uint64_t cuda_memory_budget;
  /* A CUstream of the device's primary CUDA context. By default the onnxc
   * context creates a stream. */
  void *cuda_stream;
  int32_t cuda_device; /* The index of the GPU. */
  /* Treats denormal floats as zero, which some CPUs compute much faster. */
  int64_t flush_denormals;
} onnxc_options;

/* One dimension of an input or an output. */
typedef struct onnxc_dim {
  /* NULL if the size is fixed. For an output, the name may be a formula such as
   * "2*seq + 1", or "?" if the size depends on data. */
  const char *name;
  int64_t min, max;
  /* The index in onnxc_model.dims, or -1 if the dimension is not listed. */
  int64_t index;
} onnxc_dim;

/* Describes an input or an output of a model. For a container, the shape has
 * one dimension, which is the number of items. */
typedef struct onnxc_port {
  const char *name;
  int32_t kind; /* onnxc_kind */
  int32_t type; /* onnxc_type */
  /* -1 if the rank may differ between items or between runs. onnxc_measure also
   * gives -1 as the rank of such an output. */
  int32_t rank;
  const onnxc_dim *shape;
  /* For a container, describes its items; for a map, also its keys. */
  const struct onnxc_port *item, *keys;
} onnxc_port;

/* Describes one place where the model calls a kernel. */
typedef struct onnxc_launch {
  const char *kernel;
  const char *strategy;
  int32_t node_count;
  const char *const *nodes; /* The names of the ONNX nodes that it computes. */
  int32_t device;           /* onnxc_device */
} onnxc_launch;

/* The timing of one launch in one run, for onnxc_trace. */
typedef struct onnxc_event {
  int32_t launch;      /* The index in onnxc_model.launches. */
  int32_t threads;     /* The number of threads that worked on it. */
  uint64_t start, end; /* Nanoseconds of the system's monotonic clock. */
  /* For a CPU kernel: the operations that its matmul or convolution takes by
   * the direct algorithm, and the bytes that it reads and writes. */
  int64_t flops, bytes;
} onnxc_event;

typedef void onnxc_tracer(void *user, const onnxc_event *event);

/* Owns the memory and the threads with which a model does one run at a time.
 * Different contexts can run concurrently.
 *
 * While one thread is in a call on a context, a call from another thread
 * returns ONNXC_BUSY, or waits if it returns no status. The exceptions are
 * onnxc_cancel and the calls that take a const context, which always work. A
 * forked child can use and destroy the contexts that it inherits. */
typedef struct onnxc_context onnxc_context;

/* Why generation ended for a request. */
typedef enum onnxc_finish {
  ONNXC_UNFINISHED = 0, /* The call failed or was cancelled. */
  ONNXC_FINISH_STOP_TOKEN = 1,
  ONNXC_FINISH_MAX_TOKENS = 2,
  ONNXC_FINISH_STATE_FULL = 3,
  ONNXC_FINISH_CALLBACK = 4
} onnxc_finish;

/* What onnxc_generate does with one sequence. Start from onnxc_request_for. */
typedef struct onnxc_request {
  size_t struct_size;
  /* At least one token, which follows those that the sequence has. */
  const int64_t *prompt;
  size_t prompt_length;
  size_t max_tokens;
  /* It ends after one of these, which counts as generated. */
  const int64_t *stop_tokens;
  size_t stop_count;
  /* NULL, or a value for each input of the model, with a batch of one. Those of
   * the tokens and of inputs that follow from the state are left out. */
  const onnxc_value *inputs;
  /* Gets each token as it is chosen, and ends the request unless it returns
   * zero. Of the calls on the context it may make only those that always work.
   */
  int (*on_token)(void *user, int64_t token);
  void *user;
  /* NULL, or room for `max_tokens`. */
  int64_t *tokens;
  /* With equal seeds, a sequence draws equal tokens at equal positions. Zero
   * means no seed, as in onnxc_options. */
  uint64_t seed;
  /* Zero takes the likeliest token. Otherwise the logits are divided by it, and
   * a token is drawn from the `top_k` likeliest, and of those from the fewest
   * whose probabilities add up to `top_p`. Zero turns either limit off. */
  float temperature, top_p;
  int32_t top_k;
  int32_t sequence;
  /* The call sets these. */
  size_t token_count;
  int32_t finish; /* onnxc_finish */
} onnxc_request;

/* What an input is to a model with state. */
typedef enum onnxc_role {
  ONNXC_GIVEN = 0,
  ONNXC_TOKENS = 1, /* The new tokens, [batch, seq], or their embeddings. */
  /* The runtime makes it if its `data` is NULL: a mask, positions, a length. */
  ONNXC_DERIVED = 2,
  /* Its `data` may be NULL once a sequence has tokens: an encoder's output. */
  ONNXC_FIRST_RUN = 3
} onnxc_role;

/* The runtime's entry points. Call them through the inline functions below. */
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
  onnxc_status (*select)(onnxc_context *, const int32_t *, int32_t);
  onnxc_status (*copy_sequence)(onnxc_context *, int32_t, int32_t);
  int64_t (*sequence_length)(const onnxc_context *, int32_t);
  onnxc_status (*generate)(onnxc_context *, onnxc_request *, int32_t);
  onnxc_status (*wait_for_stream)(onnxc_context *, void *);
} onnxc_functions;

/* One of a model's `metadata_props`. */
typedef struct onnxc_property {
  onnxc_string key, value;
} onnxc_property;

/* The value of onnxc_metadata.version if the file has no model_version. */
#define ONNXC_NO_VERSION INT64_MAX

/* The metadata of the ONNX file. Each string has the file's bytes, even if they
 * are not valid UTF-8, and is followed by a zero byte. */
typedef struct onnxc_metadata {
  size_t struct_size;
  onnxc_string producer_name, producer_version, domain, description;
  onnxc_string graph_name, graph_description;
  int64_t version;
  size_t property_count;
  const onnxc_property *properties; /* Sorted by key. */
} onnxc_metadata;

/* A compiled model. It is constant, and all its contexts share its weights. */
typedef struct onnxc_model {
  size_t struct_size;
  int32_t abi_version;
  const onnxc_functions *functions;
  const char *name;
  const char *compiler_version;
  const char *triple;
  const char *cpu; /* One name, or several separated by commas. */
  int32_t input_count, output_count, dim_count, launch_count;
  const onnxc_port *const *inputs;
  const onnxc_port *const *outputs;
  /* The free dimensions. A run takes their sizes from its inputs and state. */
  const onnxc_dim *dims;
  const onnxc_launch *const *launches;
  uint64_t weights_bytes;
  /* An arena of activation_bytes + threads * workspace_bytes fits any input.
   * Strings, containers and sizes that depend on data use the allocator. */
  uint64_t activation_bytes, workspace_bytes, arena_alignment;
  uint64_t memory_budget; /* The budget of the compile, or zero for none. */
  /* What a budget counts in addition to the arena. `fixed_bytes` is the
   * context, its state and the resident weights. `thread_bytes` is for each
   * thread that the context starts. */
  uint64_t fixed_bytes, thread_bytes;
  const char *weights_file; /* A file name; NULL for embedded weights. */
  /* The oldest GPU that it runs on, such as "sm_80"; NULL if it needs none. */
  const char *gpu;
  /* GPU memory: the budget or zero, the weights and context, and the arena. */
  uint64_t cuda_memory_budget, cuda_fixed_bytes, cuda_arena_bytes;
  /* The tensors that a context keeps between runs, named after the inputs that
   * --state replaced. The `max` of each dimension is its capacity. */
  int32_t state_count;
  const onnxc_port *const *state;
  uint64_t state_bytes;
  const onnxc_metadata *metadata; /* Read it with onnxc_metadata_of. */
  /* Read these with onnxc_sequence_count and onnxc_role_of. */
  int32_t sequence_count;
  const uint8_t *input_roles;
} onnxc_model;

typedef struct onnxc_attribute {
  const char *name;
  onnxc_value value; /* A tensor; a number or a string has rank zero. */
} onnxc_attribute;

/* The argument of a custom op's function. It is valid during that call. */
typedef struct onnxc_call {
  size_t struct_size;
  const char *node;
  int32_t input_count, output_count, attribute_count;
  const onnxc_value *inputs; /* An omitted input is an empty optional. */
  const onnxc_attribute *attributes;
  /* Call it once for each output, and fill the buffer that it returns. NULL
   * means that the run has failed, and the function should return. */
  void *(*output)(const struct onnxc_call *call, int32_t index, int32_t rank,
                  const int64_t *shape);
} onnxc_call;

/* The function of a custom op. It returns NULL, or a message that fails the
 * run. Several contexts may call it concurrently. */
typedef const char *onnxc_custom_op(const onnxc_call *call);

/* A context starts with a pointer to its model. */
static inline const onnxc_model *onnxc_model_of(const onnxc_context *context) {
  return *(const onnxc_model *const *)(const void *)context;
}

/* The model's metadata, which is empty for an artifact of onnxc 0.1.0. */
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

/* How many sequences a context keeps a state for. It is zero for a model with
 * no state, and for an artifact of onnxc 0.1.0, which cannot tell them apart.
 */
static inline int32_t onnxc_sequence_count(const onnxc_model *model) {
  return model->struct_size > offsetof(onnxc_model, sequence_count)
             ? model->sequence_count
             : 0;
}

static inline onnxc_role onnxc_role_of(const onnxc_model *model,
                                       int32_t input) {
  return onnxc_sequence_count(model) > 0 ? (onnxc_role)model->input_roles[input]
                                         : ONNXC_GIVEN;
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

/* An input that is left out: see onnxc_role. */
static inline onnxc_value onnxc_left_out(void) {
  return onnxc_input(ONNXC_INT64, 0, NULL, NULL);
}

/* An input sequence, optional or map on the CPU. */
static inline onnxc_value onnxc_container(onnxc_kind kind, size_t count,
                                          const onnxc_value *items) {
  onnxc_value value = {kind, ONNXC_CPU, 0, 0, NULL, items, count, NULL, 0};
  return value;
}

/* An output on the CPU. The run writes it to `buffer`, or to memory that the
 * context owns if `buffer` is NULL. */
static inline onnxc_value onnxc_output(void *buffer, size_t capacity) {
  onnxc_value value = {ONNXC_TENSOR, ONNXC_CPU, 0,      0,       NULL,
                       NULL,         0,         buffer, capacity};
  return value;
}

/* Creates a context. `options` may be NULL. On failure, *context is NULL. */
static inline onnxc_status onnxc_create(const onnxc_model *model,
                                        const onnxc_options *options,
                                        onnxc_context **context) {
  return model->functions->create(options, context);
}

/* Frees a context, which may be NULL. If another thread is running it, this
 * first cancels the run and waits for it. */
static inline void onnxc_destroy(onnxc_context *context) {
  if (context)
    onnxc_model_of(context)->functions->destroy(context);
}

/* Runs the model. The arrays are in the order of onnxc_model.inputs and
 * .outputs. After a failure the outputs are undefined, the state is unchanged,
 * and the context can run again. */
static inline onnxc_status onnxc_run(onnxc_context *context,
                                     const onnxc_value *inputs,
                                     onnxc_value *outputs) {
  return onnxc_model_of(context)->functions->run(context, inputs, outputs);
}

/* Computes, from the inputs' shapes alone, the outputs' types and shapes and
 * the arena's size for this context's threads. `outputs` or `arena_bytes` may
 * be NULL. A dimension that depends on data is -1. */
static inline onnxc_status onnxc_measure(onnxc_context *context,
                                         const onnxc_value *inputs,
                                         onnxc_value *outputs,
                                         uint64_t *arena_bytes) {
  return onnxc_model_of(context)->functions->measure(context, inputs, outputs,
                                                     arena_bytes);
}

/* Computes the smallest budget under which this context can run inputs of these
 * shapes, if the caller provides the output buffers. Memory whose size depends
 * on data is not included. */
static inline onnxc_status onnxc_memory_needed(onnxc_context *context,
                                               const onnxc_value *inputs,
                                               uint64_t *bytes) {
  return onnxc_model_of(context)->functions->memory_needed(context, inputs,
                                                           bytes);
}

/* The number of tokens in the cache, which is the largest size that a dimension
 * of the state has grown to in a selected sequence. It is -1 for a model that
 * was compiled without
 * --state. */
static inline int64_t onnxc_state_length(const onnxc_context *context) {
  return onnxc_model_of(context)->functions->state_length(context);
}

/* Keeps only the first `length` tokens of each selected sequence. A length of
 * zero resets any state to that of a new context: empty, or all zeros. */
static inline onnxc_status onnxc_rewind(onnxc_context *context,
                                        int64_t length) {
  return onnxc_model_of(context)->functions->rewind(context, length);
}

/* Serializes the selected sequences to `buffer`, and sets *bytes to its size.
 * With a NULL buffer it only sets the size. Only an artifact of the same model
 * can restore the result. */
static inline onnxc_status onnxc_save_state(onnxc_context *context,
                                            void *buffer, size_t capacity,
                                            size_t *bytes) {
  return onnxc_model_of(context)->functions->save_state(context, buffer,
                                                        capacity, bytes);
}

/* Replaces the selected sequences with as many saved ones. After a failure they
 * are unchanged. */
static inline onnxc_status
onnxc_restore_state(onnxc_context *context, const void *saved, size_t bytes) {
  return onnxc_model_of(context)->functions->restore_state(context, saved,
                                                           bytes);
}

/* Makes later runs wait for the work that is now in a CUstream, such as that
 * which writes their inputs. They always wait for the default stream. */
static inline onnxc_status onnxc_wait_for_stream(onnxc_context *context,
                                                 void *stream) {
  const onnxc_functions *functions = onnxc_model_of(context)->functions;
  return functions->struct_size > offsetof(onnxc_functions, wait_for_stream)
             ? functions->wait_for_stream(context, stream)
             : ONNXC_UNSUPPORTED;
}

/* The next four refuse an artifact of onnxc 0.1.0, with no message. */
#define ONNXC_HAS_SEQUENCES(context)                                           \
  (onnxc_model_of(context)->functions->struct_size >                           \
   offsetof(onnxc_functions, generate))

/* Makes the calls that run, measure, rewind, save and restore apply to these
 * sequences alone. Row i of a run's batch continues sequences[i], whatever the
 * lengths of the others. A count of zero selects all again, in their order. */
static inline onnxc_status
onnxc_select(onnxc_context *context, const int32_t *sequences, int32_t count) {
  return ONNXC_HAS_SEQUENCES(context)
             ? onnxc_model_of(context)->functions->select(context, sequences,
                                                          count)
             : ONNXC_UNSUPPORTED;
}

/* Replaces the sequence `to` with a copy of the sequence `from`. */
static inline onnxc_status onnxc_copy_sequence(onnxc_context *context,
                                               int32_t from, int32_t to) {
  return ONNXC_HAS_SEQUENCES(context)
             ? onnxc_model_of(context)->functions->copy_sequence(context, from,
                                                                 to)
             : ONNXC_UNSUPPORTED;
}

/* The number of tokens in one sequence, or -1 if there is no such sequence. */
static inline int64_t onnxc_sequence_length(const onnxc_context *context,
                                            int32_t sequence) {
  return ONNXC_HAS_SEQUENCES(context)
             ? onnxc_model_of(context)->functions->sequence_length(context,
                                                                   sequence)
             : -1;
}

/* Feeds each request's prompt to its sequence, and then generates tokens for
 * all of them as one batch. A sequence ends up with its prompt and all tokens
 * but the last, so the prompt that continues it starts with that one.
 * onnxc_cancel ends the call, and the requests keep the tokens that they have.
 */
static inline onnxc_status
onnxc_generate(onnxc_context *context, onnxc_request *requests, int32_t count) {
  return ONNXC_HAS_SEQUENCES(context)
             ? onnxc_model_of(context)->functions->generate(context, requests,
                                                            count)
             : ONNXC_UNSUPPORTED;
}

/* A request for greedy tokens in sequence 0. */
static inline onnxc_request onnxc_request_for(const int64_t *prompt,
                                              size_t prompt_length,
                                              size_t max_tokens) {
  onnxc_request request = {sizeof request,
                           prompt,
                           prompt_length,
                           max_tokens,
                           NULL,
                           0,
                           NULL,
                           NULL,
                           NULL,
                           NULL,
                           0,
                           0,
                           0,
                           0,
                           0,
                           0,
                           0};
  return request;
}

/* Names the CPU, among those compiled for, whose kernels this context uses. */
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

/* Makes each run add the time of launch i to nanoseconds[i], which must have
 * `launch_count` elements. NULL turns profiling off. */
static inline void onnxc_profile(onnxc_context *context,
                                 uint64_t *nanoseconds) {
  onnxc_model_of(context)->functions->profile(context, nanoseconds);
}

/* Makes each run call `tracer` after each launch. NULL turns tracing off. */
static inline void onnxc_trace(onnxc_context *context, onnxc_tracer *tracer,
                               void *user) {
  onnxc_model_of(context)->functions->trace(context, tracer, user);
}

/* Makes each run add to bytes[i] the amount by which launch i raises the peak
 * of the memory whose size depends on data. NULL turns that off. */
static inline void onnxc_profile_memory(onnxc_context *context,
                                        uint64_t *bytes) {
  onnxc_model_of(context)->functions->profile_memory(context, bytes);
}

/* Creates a thread pool that contexts of any model can use as their executor.
 * While one run is using the pool, a second run works on its caller's thread
 * alone. The pool's code is in `model`'s artifact, which must stay loaded. */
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
