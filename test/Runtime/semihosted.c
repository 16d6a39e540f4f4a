// Runs the model `m` once on an MPS2 or MPS3 board. It reads tensors from the
// file `inputs` and writes them to `outputs`, in the form that piped.c has.

#include <m.h>

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, READ = 1, WRITE = 5 };

static uintptr_t ask_debugger(int operation, uintptr_t a, uintptr_t b,
                              uintptr_t c) {
  uintptr_t arguments[] = {a, b, c}, result = 0;
  __asm__ volatile("mov r0, %1; mov r1, %2; bkpt 0xab; mov %0, r0"
                   : "=r"(result)
                   : "r"(operation), "r"(arguments)
                   : "r0", "r1", "memory");
  return result;
}

// Both boards have 4 MiB there. It starts out as garbage would.
static void *take(void *user, size_t bytes, size_t alignment) {
  static uintptr_t top = 0x21000000;
  (void)user;
  top = (top + alignment - 1) / alignment * alignment + bytes;
  char *block = (char *)(top - bytes); // NOLINT(performance-no-int-to-ptr)
  for (size_t i = 0; i < bytes; ++i)
    block[i] = 0x5A;
  return block;
}

static void keep(void *user, void *memory) { (void)user, (void)memory; }

static void *read_bytes(uintptr_t file, size_t count) {
  void *bytes = take(NULL, count, sizeof(int64_t));
  ask_debugger(SYS_READ, file, (uintptr_t)bytes, count);
  return bytes;
}

static int32_t read_number(uintptr_t file) {
  return (int32_t)*(int64_t *)read_bytes(file, sizeof(int64_t));
}

static void write_number(uintptr_t file, int64_t number) {
  ask_debugger(SYS_WRITE, file, (uintptr_t)&number, sizeof number);
}

int main(void) {
  static onnxc_allocator allocator = {take, keep, NULL};
  static onnxc_options options = {.struct_size = sizeof options,
                                  .memory_budget = 4 << 20,
                                  .allocator = &allocator};
  static onnxc_value inputs[64], outputs[64];
  uintptr_t file = ask_debugger(SYS_OPEN, (uintptr_t)"inputs", READ, 6);
  for (int32_t k = 0, count = read_number(file); k < count; ++k) {
    inputs[k].kind = read_number(file);
    inputs[k].type = read_number(file);
    inputs[k].rank = read_number(file);
    inputs[k].shape = read_bytes(file, inputs[k].rank * sizeof(int64_t));
    inputs[k].data = read_bytes(file, read_number(file));
  }
  onnxc_context *context = NULL;
  if (onnxc_create(m_model(), &options, &context) ||
      onnxc_run(context, inputs, outputs))
    return 1;

  file = ask_debugger(SYS_OPEN, (uintptr_t)"outputs", WRITE, 7);
  write_number(file, m_model()->output_count);
  for (onnxc_value *y = outputs; y < outputs + m_model()->output_count; ++y) {
    int64_t bytes = y->type == ONNXC_INT8 || y->type == ONNXC_UINT8     ? 1
                    : y->type == ONNXC_INT16 || y->type == ONNXC_UINT16 ? 2
                                                                        : 4;
    write_number(file, y->kind);
    write_number(file, y->type);
    write_number(file, y->rank);
    for (int32_t axis = 0; axis < y->rank; ++axis) {
      write_number(file, y->shape[axis]);
      bytes *= y->shape[axis];
    }
    write_number(file, bytes);
    ask_debugger(SYS_WRITE, file, (uintptr_t)y->data, (uintptr_t)bytes);
  }
  return 0;
}
