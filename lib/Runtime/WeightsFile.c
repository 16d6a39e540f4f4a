// Finds the file of external weights, and notices when it changes.

#include "WeightsFile.h"

#include "Message.h"
#include "System.h"

// How the file's first page starts.
typedef struct weights_header {
  char magic[8];
  uint64_t version, bytes, identity;
} weights_header;
enum { WEIGHTS_VERSION = 1 };

void forget_blocks(onnxc_context *context) {
  for (uint64_t i = 0; i < block_words(); ++i)
    atomic_store_explicit(&context->weights_checks->is_block_sound[i], 0,
                          memory_order_relaxed);
}

static bool check_header(onnxc_context *context, const char *name,
                         const weights_header *header, uint64_t size) {
  uint64_t needed = HEADER_BYTES + onnxc_program.model.weights_bytes;
  for (size_t i = 0; i < sizeof header->magic; ++i)
    if (header->magic[i] != "onnxcwts"[i])
      return fail(context, ONNXC_INVALID_ARGUMENT,
                  "'%s' is not a weights file of onnxc", name);
  if (header->version > WEIGHTS_VERSION)
    return fail(context, ONNXC_UNSUPPORTED,
                "'%s' has version %d, and this artifact knows up to %d", name,
                header->version, (int64_t)WEIGHTS_VERSION);
  if (size >= sizeof *header &&
      (header->identity != onnxc_program.weights.identity ||
       header->bytes != onnxc_program.model.weights_bytes))
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "'%s' has the weights of another model, or of another compile",
                name);
  return size >= needed ||
         fail(context, ONNXC_INVALID_ARGUMENT,
              "'%s' is cut off: it has %d bytes, and needs %d", name, size,
              needed);
}

static weights_header header_of(int64_t file) {
  weights_header header = {0};
  system_read(file, &header, sizeof header, 0);
  return header;
}

// While a compile replaces an artifact, or if it was killed then, the new
// weights are at PATH.IDENTITY.new.
static int64_t open_staged_or_final(const char *path) {
  static const char suffix[] = ".0123456789abcdef.new";
  const char *digits = suffix + 1;
  char staged[MAX_PATH + sizeof suffix];
  size_t length = 0;
  for (; path[length] && length < MAX_PATH; ++length)
    staged[length] = path[length];
  copy_bytes(staged + length, suffix, sizeof suffix);
  for (int i = 0; i < 16; ++i)
    staged[length + 16 - i] =
        digits[onnxc_program.weights.identity >> 4 * i & 15];
  int64_t file = system_open(staged);
  return file >= 0 ? file : system_open(path);
}

// The first place that has these weights, or else one that has others.
static const char *find_file(char buffer[MAX_PATH]) {
  const char *name = onnxc_program.model.weights_file, *path = NULL;
  int32_t foreign = -1;
  for (int32_t place = 0; (path = system_path_beside_code(buffer, name, place));
       ++place) {
    int64_t file = open_staged_or_final(path);
    if (file < 0)
      continue;
    bool is_ours = header_of(file).identity == onnxc_program.weights.identity;
    system_close(file);
    if (is_ours)
      return path;
    foreign = foreign < 0 ? place : foreign;
  }
  path = system_path_beside_code(buffer, name, foreign < 0 ? 0 : foreign);
  return path ? path : name;
}

static void remember_name(weights_checks *checks, const char *path) {
  size_t length = 0;
  for (; *path; ++path)
    if (is_path_separator(*path))
      length = 0;
    else if (length + 1 < sizeof checks->name)
      checks->name[length++] = *path;
  checks->name[length] = 0;
}

// Whether any change from now on must give the file another stamp. A file's
// times follow the system's tick, or on some file systems whole seconds.
static bool has_settled(const file_stamp *stamp) {
  const uint64_t second = 1000000000;
  return system_file_time() - stamp->changed >
         (stamp->changed % second ? second / 50 : 2 * second);
}

// A file with a new stamp may only have been renamed or touched, so it is
// checked afresh rather than refused.
static bool check_file(onnxc_context *context, const char *name) {
  weights_checks *checks = context->weights_checks;
  const file_stamp *known = &checks->stamp;
  file_stamp stamp;
  if (!system_stamp(context->weights_file, &stamp))
    return fail(context, ONNXC_INVALID_ARGUMENT, "'%s' can no longer be read",
                name);
  if (checks->is_settled && stamp.size == known->size &&
      stamp.written == known->written && stamp.changed == known->changed)
    return true;
  if (stamp.size < HEADER_BYTES && known->size >= HEADER_BYTES)
    return fail(context, ONNXC_INVALID_ARGUMENT, "'%s' has been cut off", name);
  bool is_settled = has_settled(&stamp);
  weights_header header = header_of(context->weights_file);
  if (!check_header(context, name, &header, stamp.size))
    return false;
  forget_blocks(context);
  checks->stamp = stamp;
  checks->is_settled = is_settled;
  return true;
}

bool open_weights_file(onnxc_context *context) {
  char buffer[MAX_PATH];
  const char *path = context->options.weights_path;
  path = path ? path : find_file(buffer);
  remember_name(context->weights_checks, path);
  context->weights_file = open_staged_or_final(path);
  if (context->weights_file < 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "cannot open the weights file '%s'", path);
  if (!check_file(context, path) || onnxc_program.weights.are_streamed)
    return !stopped(context);
  context->mapping = system_map(
      context->weights_file, HEADER_BYTES + onnxc_program.model.weights_bytes);
  if (!context->mapping)
    return fail(context, ONNXC_OUT_OF_RESOURCES,
                "cannot map the weights file '%s'", path);
  context->weights = context->mapping + HEADER_BYTES;
  return true;
}

bool open_weights_in_memory(onnxc_context *context) {
  const onnxc_options *options = &context->options;
  remember_name(context->weights_checks, "options.weights");
  weights_header header = {0};
  copy_bytes(&header, options->weights,
             options->weights_bytes < sizeof header ? options->weights_bytes
                                                    : sizeof header);
  if ((uintptr_t)options->weights % sizeof(uint64_t) != 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the weights are not aligned to 8 bytes");
  if (!onnxc_program.weights.are_streamed)
    context->weights = (const char *)options->weights + HEADER_BYTES;
  return check_header(context, context->weights_checks->name, &header,
                      options->weights_bytes);
}

bool read_weights(onnxc_context *context, void *to, uint64_t offset,
                  uint64_t bytes) {
  const char *content = context->options.weights;
  if (content)
    copy_bytes(to, content + HEADER_BYTES + offset, bytes);
  return content ||
         system_read(context->weights_file, to, bytes, HEADER_BYTES + offset) ||
         fail(context, ONNXC_INVALID_ARGUMENT,
              "'%s' can no longer be read, or has been cut off",
              context->weights_checks->name);
}

static bool has_file(const onnxc_context *context) {
  return onnxc_program.model.weights_file && context->weights_file >= 0;
}

bool check_weights_before_run(onnxc_context *context) {
  return !has_file(context) ||
         check_file(context, context->weights_checks->name);
}

void check_weights_after_run(onnxc_context *context) {
  const weights_checks *checks = context->weights_checks;
  file_stamp stamp;
  if (has_file(context) && (!system_stamp(context->weights_file, &stamp) ||
                            stamp.size != checks->stamp.size ||
                            stamp.written != checks->stamp.written))
    fail(context, ONNXC_INVALID_ARGUMENT, "'%s' was written to during the run",
         checks->name);
}
