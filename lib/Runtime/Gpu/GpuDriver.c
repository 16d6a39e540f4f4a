// The driver, and the code and the weights that stay on a device while any
// context uses it.

#include "GpuDriver.h"

#include "Message.h"
#include "System.h"
#include "Weights.h"

enum {
  ERROR_OUT_OF_MEMORY = 2,
  ERROR_NO_DEVICE = 100,
  ERROR_INVALID_DEVICE = 101,
  ERROR_NEWER_PTX = 222
};
enum {
  CAPABILITY_MAJOR = 75,
  CAPABILITY_MINOR = 76,
  MAX_DYNAMIC_SHARED = 8,
  FREE_SHARED_BYTES = 48 << 10,
  MAX_DEVICES = 64
};

bool succeeded(onnxc_context *context, int result, const char *symbol) {
  const char *name = NULL;
  if (result == 0)
    return true;
  if (result == ERROR_NO_DEVICE || result == ERROR_INVALID_DEVICE)
    return fail(context, ONNXC_UNSUPPORTED,
                "the model needs an NVIDIA GPU, and there is no device %d",
                (int64_t)context->options.cuda_device);
  if (result == ERROR_NEWER_PTX)
    return fail(context, ONNXC_UNSUPPORTED,
                "the NVIDIA driver is too old for code for %s",
                onnxc_program.model.gpu);
  context->gpu->driver.error_name(result, &name);
  return fail(context,
              result == ERROR_OUT_OF_MEMORY ? ONNXC_OUT_OF_RESOURCES
                                            : ONNXC_DEVICE_ERROR,
              "%s failed with %s (%d)", symbol,
              name ? name : "an unknown error", (int64_t)result);
}

static void find(onnxc_context *context, void *library, void *function,
                 const char *symbol) {
  void *address = system_find_symbol(library, symbol);
  copy_bytes(function, (const void *)&address, sizeof address);
  if (!address)
    fail(context, ONNXC_UNSUPPORTED,
         "the NVIDIA driver is too old: it lacks %s", symbol);
}

bool connect(onnxc_context *context) {
  gpu *gpu = context->gpu;
  void *library = system_load_gpu_driver();
  if (!library)
    return fail(context, ONNXC_UNSUPPORTED,
                "the model needs the NVIDIA driver, and %s cannot be loaded",
                system_gpu_driver_name);
#define FIND(member, symbol, ...)                                              \
  find(context, library, (void *)&gpu->driver.member,                          \
       gpu->driver.member##_symbol = (symbol));
  DRIVER_FUNCTIONS(FIND)
  if (onnxc_program.gpu->is_specific) {
    SPECIFIC_DRIVER_FUNCTIONS(FIND)
  }
#undef FIND

  int number = context->options.cuda_device, major = 0, minor = 0;
  if (number < 0 || number >= MAX_DEVICES)
    return fail(context, ONNXC_INVALID_ARGUMENT, "there is no device %d",
                (int64_t)number);
  if (stopped(context) || !CALL(context, init, 0) ||
      !CALL(context, get_device, &gpu->device, number) ||
      !CALL(context, get_attribute, &major, CAPABILITY_MAJOR, gpu->device) ||
      !CALL(context, get_attribute, &minor, CAPABILITY_MINOR, gpu->device))
    return false;
  if (10 * major + minor < onnxc_program.gpu->architecture)
    return fail(
        context, ONNXC_UNSUPPORTED,
        "the model was compiled for %s, and the GPU is the older sm_%d%d",
        onnxc_program.model.gpu, (int64_t)major, (int64_t)minor);
  if (onnxc_program.gpu->is_specific &&
      10 * major + minor != onnxc_program.gpu->architecture)
    return fail(context, ONNXC_UNSUPPORTED,
                "the model was compiled for %s, which runs on no later GPU, "
                "and this is sm_%d%d",
                onnxc_program.model.gpu, (int64_t)major, (int64_t)minor);
  return CALL(context, retain, &gpu->primary, gpu->device);
}

// A cubin runs only on its own generation of GPUs, and with a driver as new as
// its ptxas. Drivers differ in how they say so.
static bool load_kernels(onnxc_context *context, residents *own) {
  const onnxc_gpu_program *program = onnxc_program.gpu;
  const driver *driver = &context->gpu->driver;
  if (program->kernel_count == 0)
    return true;
  if ((!program->cubin || driver->load(&own->module, program->cubin) != 0) &&
      !CALL(context, load, &own->module, program->ptx))
    return false;

  // It may outlive the context, and so that context's allocator.
  own->functions = (handle *)system_allocator.allocate(
      NULL, program->kernel_count * sizeof(handle), CACHE_LINE);
  if (!own->functions)
    return fail(context, ONNXC_OUT_OF_RESOURCES, "cannot allocate a context");
  for (int64_t i = 0; i < program->kernel_count && !stopped(context); ++i) {
    const onnxc_gpu_kernel *kernel = &program->kernels[i];
    if (CALL(context, get_function, &own->functions[i], own->module,
             kernel->name) &&
        kernel->shared_bytes > FREE_SHARED_BYTES)
      CALL(context, set_attribute, own->functions[i], MAX_DYNAMIC_SHARED,
           (int)kernel->shared_bytes);
  }
  return !stopped(context);
}

// The host's budget does not count these weights, so under one they must not
// stay resident.
static bool upload_weights(onnxc_context *context, residents *own) {
  enum { PIECE = 2 << 20 };
  uint64_t start = onnxc_program.gpu->weights_offset,
           bytes = onnxc_program.model.weights_bytes - start;
  if (bytes > 0 && !CALL(context, allocate, &own->weights, bytes))
    return false;
  for (uint64_t done = 0; done < bytes && !stopped(context); done += PIECE) {
    uint64_t piece = bytes - done < PIECE ? bytes - done : PIECE;
    const char *from = context->weights + start + done;
    check_weights_range(context, (int64_t)(start + done), (int64_t)piece);
    CALL(context, upload, own->weights + done, from, piece,
         context->gpu->stream);
    if (context->options.memory_budget && !context->options.weights)
      system_evict(from, piece);
  }
  return CALL(context, synchronize, context->gpu->stream) && !stopped(context);
}

static void vacate(onnxc_context *context, residents *own) {
  if (own->weights)
    CALL(context, free, own->weights);
  if (own->module)
    CALL(context, unload, own->module);
  system_allocator.release(NULL, (void *)own->functions);
  *own = (residents){0};
}

static residents residents_by_device[MAX_DEVICES];
static atomic_flag residents_are_busy = ATOMIC_FLAG_INIT;

static void lock_residents(void) {
  while (atomic_flag_test_and_set(&residents_are_busy))
    system_yield();
}

bool join_residents(onnxc_context *context) {
  residents *own = &residents_by_device[context->options.cuda_device];
  lock_residents();
  if (own->users > 0 ||
      (load_kernels(context, own) && upload_weights(context, own))) {
    ++own->users;
    context->gpu->residents = own;
  } else {
    vacate(context, own);
  }
  atomic_flag_clear(&residents_are_busy);
  return !stopped(context);
}

void leave_residents(onnxc_context *context) {
  residents *own = context->gpu->residents;
  lock_residents();
  if (own && --own->users == 0)
    vacate(context, own);
  atomic_flag_clear(&residents_are_busy);
}
