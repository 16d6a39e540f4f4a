#include "Steps.h"

#include "Dynamic.h"
#include "Launch.h"
#include "Message.h"
#include "Routines.h"
#include "Sizes.h"
#include "Weights.h"

// One walk over the steps.
typedef struct walk {
  onnxc_context *context;
  const device *device;
  const part *part;
  int64_t place; // Which part of each buffer in the arena it uses.
} walk;

static void walk_steps(const walk *walk, const onnxc_steps *steps);

static int64_t size_of(const walk *walk, const onnxc_size *size) {
  return evaluate(size, walk->part->dims);
}

static void set_symbol(const walk *walk, const onnxc_symbol *symbol,
                       int64_t value) {
  walk->part->dims[symbol->position] = value < symbol->min   ? symbol->min
                                       : value > symbol->max ? symbol->max
                                                             : value;
}

//===--- Operands ---------------------------------------------------------===//

// These are integers, since an address may be on a GPU, or be the offset of a
// streamed weight.
static uintptr_t in_arena(const walk *walk, const onnxc_operand *operand) {
  const onnxc_context *context = walk->context;
  const char *arena = operand->device == ONNXC_CPU ? context->arena.memory
                                                   : walk->device->arena;
  return (uintptr_t)arena + operand->start +
         (operand->slot < 0 ? 0 : context->slots[operand->slot]) +
         (walk->place > 0 ? walk->place * context->slots[operand->index] : 0);
}

// NOLINTBEGIN(performance-no-int-to-ptr)
__attribute__((always_inline)) static uintptr_t
start_of(const walk *walk, const onnxc_operand *operand) {
  onnxc_context *context = walk->context;
  bool is_on_cpu = operand->device == ONNXC_CPU;
  switch (operand->storage) {
  case ONNXC_IN_ARENA:
    return in_arena(walk, operand);
  case ONNXC_IN_WEIGHTS:
    // A device's weights are checked as they are uploaded.
    if (!is_on_cpu)
      return (uintptr_t)walk->device->weights + operand->start;
    if (onnxc_program.model.weights_file)
      check_weights_range(context, operand->start, operand->bytes);
    return (uintptr_t)context->weights + operand->start;
  case ONNXC_IN_PORT:
    return (uintptr_t)walk->part->ports[operand->index];
  case ONNXC_IN_BLOCK:
    return (uintptr_t)(is_on_cpu ? context->blocks
                                 : walk->device->blocks)[operand->index]
        .memory;
  case ONNXC_IN_PORT_OR_ARENA:
    return (uintptr_t)walk->device->port(
        context, operand->index, operand->device,
        walk->part->ports[operand->index], (void *)in_arena(walk, operand));
  default:
    return 0;
  }
}

static void *address_of(const walk *walk, const onnxc_operand *operand) {
  return (void *)(start_of(walk, operand) + size_of(walk, &operand->offset));
}
// NOLINTEND(performance-no-int-to-ptr)

static bool is_set(const walk *walk, const onnxc_operand *flag) {
  const char *address = address_of(walk, flag);
  return !stopped(walk->context) && *address;
}

//===--- Steps that take time ---------------------------------------------===//

static kernel_call prepare_call(const walk *walk, const onnxc_launch_step *step,
                                void **buffers) {
  const onnxc_kernel *kernel = &walk->context->variant->kernels[step->kernel];
  if (kernel->fast_path && size_of(walk, &kernel->mismatch) == 0)
    kernel = kernel->fast_path;
  for (int32_t i = 0; i < step->operand_count; ++i)
    buffers[i] = address_of(walk, &step->operands[i]);
  return (kernel_call){kernel, walk->part->dims, buffers};
}

// A small model spends a good part of its run here.
__attribute__((flatten)) static void launch(const walk *walk,
                                            const onnxc_launch_step *step) {
  onnxc_context *context = walk->context;
  void *buffers[step->operand_count];
  kernel_call call = prepare_call(walk, step, buffers);
  int64_t bytes = size_of(walk, &step->workspace_bytes);
  char *workspace = NULL;
  if (step->workspace.storage == ONNXC_IN_BLOCK)
    workspace = reserve_workspace(context, bytes);
  else if (step->workspace.storage == ONNXC_IN_ARENA)
    workspace = address_of(walk, &step->workspace);
  launch_kernel(context, step->launch, &call, workspace, bytes);
}

static void dispatch(const walk *walk, const onnxc_dispatch_step *step) {
  int64_t blocks = size_of(walk, &step->blocks);
  if (blocks <= 0)
    return;
  uint64_t arguments[step->operand_count + step->size_count];
  uint64_t *next = arguments;
  for (int32_t i = 0; i < step->operand_count; ++i)
    *next++ = (uintptr_t)address_of(walk, &step->operands[i]);
  for (int32_t i = 0; i < step->size_count; ++i)
    *next++ = size_of(walk, &step->sizes[i]);
  walk->device->dispatch(walk->context, step, arguments, blocks);
}

static void transfer(const walk *walk, const onnxc_transfer_step *step) {
  walk->device->transfer(
      walk->context, step, address_of(walk, &step->operands[0]),
      address_of(walk, &step->operands[1]), size_of(walk, &step->bytes));
}

static void call(const walk *walk, const onnxc_call_step *step) {
  // C has no empty arrays.
  tensor tensors[step->tensor_count + 1];
  int64_t parameters[step->parameter_count + 1], sizes[step->total_rank + 1];
  int64_t *shape = sizes;
  for (int32_t i = 0; i < step->tensor_count; ++i) {
    const onnxc_tensor_operand *operand = &step->tensors[i];
    uint64_t count = 1;
    for (int32_t axis = 0; axis < operand->rank; ++axis)
      count *= shape[axis] = size_of(walk, &operand->shape[axis]);
    tensors[i] = (tensor){.data = address_of(walk, &operand->data),
                          .shape = shape,
                          .type = operand->type,
                          .rank = operand->rank,
                          .count = (int64_t)count};
    shape += operand->rank;
  }
  for (int32_t i = 0; i < step->parameter_count; ++i)
    parameters[i] = size_of(walk, &step->parameters[i]);

  onnxc_context *context = walk->context;
  if (stopped(context))
    return;
  const onnxc_launch *described = onnxc_program.model.launches[step->launch];
  onnxc_event event = begin_event(context, step->launch);
  step->routine(
      &(routine_call){context, tensors, parameters, step->function,
                      described->node_count > 0 ? described->nodes[0] : ""});
  end_event(context, &event);
}

//===--- Control, memory and sizes ----------------------------------------===//

static void branch(const walk *walk, const onnxc_branch_step *step) {
  walk_steps(walk,
             is_set(walk, &step->condition) ? &step->if_true : &step->if_false);
}

static void loop(const walk *walk, const onnxc_loop_step *step) {
  int64_t limit = size_of(walk, &step->limit);
  for (int64_t index = 0; index < limit && !stopped(walk->context) &&
                          (!step->condition || is_set(walk, step->condition));
       ++index) {
    set_symbol(walk, &step->index, index);
    walk_steps(walk, &step->body);
  }
}

static void grow(const walk *walk, const onnxc_reserve_step *step) {
  (step->device == ONNXC_CPU ? reserve_block : walk->device->reserve)(
      walk->context, step->block, size_of(walk, &step->bytes),
      step->keeps_content);
}

static void bind(const walk *walk, const onnxc_bind_step *step) {
  const int64_t *value = address_of(walk, &step->value);
  if (!stopped(walk->context))
    set_symbol(walk, &step->symbol, *value);
}

static void require(const walk *walk, const onnxc_require_step *step) {
  int64_t lhs = size_of(walk, &step->lhs), rhs = size_of(walk, &step->rhs);
  bool holds = lhs == rhs || (step->relation == ONNXC_AT_MOST && lhs < rhs) ||
               (step->relation == ONNXC_EQUAL_OR_ONE && lhs == 1);
  if (!holds)
    onnxc_runtime_reject(walk->context, step->message, lhs, rhs);
}

static void limit(const walk *walk, const onnxc_limit_step *step) {
  double elements = 1; // So that the product cannot wrap.
  for (int32_t axis = 0; axis < step->rank; ++axis) {
    int64_t size = size_of(walk, &step->shape[axis]);
    elements = size == 0 ? 0 : elements * __builtin_fabs((double)size);
  }
  if (elements <= (double)step->most_elements)
    return;
  bool has_budget = walk->context->options.memory_budget > 0;
  fail(walk->context, has_budget ? ONNXC_OVER_BUDGET : ONNXC_INVALID_INPUT,
       "node '%s': its result is too large%s", step->node,
       has_budget ? " for any budget" : "");
}

//===--- The walk ---------------------------------------------------------===//

static void walk_steps(const walk *walk, const onnxc_steps *steps) {
  for (int32_t i = 0; i < steps->count && !stopped(walk->context); ++i) {
    const onnxc_step *step = &steps->first[i];
    switch (step->kind) {
    case ONNXC_STEP_LAUNCH:
      launch(walk, &step->as.launch);
      break;
    case ONNXC_STEP_DISPATCH:
      dispatch(walk, &step->as.dispatch);
      break;
    case ONNXC_STEP_TRANSFER:
      transfer(walk, &step->as.transfer);
      break;
    case ONNXC_STEP_CALL:
      call(walk, &step->as.call);
      break;
    case ONNXC_STEP_BRANCH:
      branch(walk, &step->as.branch);
      break;
    case ONNXC_STEP_LOOP:
      loop(walk, &step->as.loop);
      break;
    case ONNXC_STEP_RESERVE:
      grow(walk, &step->as.reserve);
      break;
    case ONNXC_STEP_BIND:
      bind(walk, &step->as.bind);
      break;
    case ONNXC_STEP_ASSIGN:
      set_symbol(walk, &step->as.assign.symbol,
                 size_of(walk, &step->as.assign.value));
      break;
    case ONNXC_STEP_REQUIRE:
      require(walk, &step->as.require);
      break;
    case ONNXC_STEP_LIMIT:
      limit(walk, &step->as.limit);
      break;
    }
  }
}

//===--- Sequences of different lengths -----------------------------------===//

// passes/State/SeparateSequences.cpp explains this way to run.
static void walk_in_lockstep(const walk *walks, int32_t count,
                             const onnxc_steps *steps);

static void launch_for_each(const walk *walks, int32_t count,
                            const onnxc_launch_step *step) {
  onnxc_context *context = walks->context;
  if (step->is_batched && count == context->part_count) {
    part whole = {.dims = context->batch.dims, .ports = context->parts->ports};
    launch(&(walk){.context = context, .part = &whole}, step);
    return;
  }
  void *buffers[count][step->operand_count];
  kernel_call calls[count];
  int64_t bytes = 0;
  for (int32_t i = 0; i < count; ++i) {
    calls[i] = prepare_call(&walks[i], step, buffers[i]);
    int64_t own = size_of(&walks[i], &step->workspace_bytes);
    bytes = own > bytes ? own : bytes;
  }
  walk first = {.context = context, .part = &context->batch};
  launch_kernels(context, step->launch, calls, count,
                 address_of(&first, &step->workspace), bytes);
}

// Those that take the first branch go through it before the others start.
static void branch_for_each(const walk *walks, int32_t count,
                            const onnxc_branch_step *step) {
  walk sorted[count];
  int32_t taken = 0, rest = count;
  for (int32_t i = 0; i < count; ++i)
    sorted[is_set(&walks[i], &step->condition) ? taken++ : --rest] = walks[i];
  if (taken > 0)
    walk_in_lockstep(sorted, taken, &step->if_true);
  if (taken < count)
    walk_in_lockstep(sorted + taken, count - taken, &step->if_false);
}

static void walk_in_lockstep(const walk *walks, int32_t count,
                             const onnxc_steps *steps) {
  for (int32_t i = 0; i < steps->count && !stopped(walks->context); ++i) {
    const onnxc_step *step = &steps->first[i];
    if (step->kind == ONNXC_STEP_LAUNCH)
      launch_for_each(walks, count, &step->as.launch);
    else if (step->kind == ONNXC_STEP_BRANCH)
      branch_for_each(walks, count, &step->as.branch);
    else
      for (int32_t k = 0; k < count; ++k)
        walk_steps(&walks[k], &(onnxc_steps){step, 1});
  }
}

static void run_parts(onnxc_context *context, const device *device) {
  bool runs_in_lockstep = onnxc_program.state.runs_in_lockstep;
  walk walks[context->part_count];
  for (int32_t i = 0; i < context->part_count; ++i) {
    walks[i] = (walk){.context = context,
                      .device = device,
                      .part = &context->parts[i],
                      .place = runs_in_lockstep ? i : 0};
    if (!runs_in_lockstep)
      walk_steps(&walks[i], &onnxc_program.run_steps);
  }
  if (runs_in_lockstep)
    walk_in_lockstep(walks, context->part_count, &onnxc_program.run_steps);
}

void compute_sizes(onnxc_context *context, const part *part) {
  walk_steps(&(walk){.context = context, .part = part},
             &onnxc_program.size_steps);
}

void run_steps(onnxc_context *context, const device *device) {
  if (onnxc_program.model.sequence_count > 1 && context->part_count > 0)
    run_parts(context, device);
  else
    walk_steps(&(walk){context, device, &context->batch, 0},
               &onnxc_program.run_steps);
}
