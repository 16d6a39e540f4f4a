#include "StateTensors.h"

#include "Types.h"

uint64_t stride_of(int32_t tensor, int32_t axis) {
  const onnxc_port *port = onnxc_program.model.state[tensor];
  uint64_t stride = type_bytes(port->type);
  for (int32_t inner = axis + 1; inner < port->rank; ++inner)
    stride *= state_tensor(tensor)->capacity[inner];
  return stride;
}

char *elements_of(const onnxc_context *context, int32_t tensor,
                  const sequence *owner, bool buffer) {
  int32_t axis = state_tensor(tensor)->batch_axis;
  return context->state + state_tensor(tensor)->offsets[buffer] +
         (axis < 0 ? 0
                   : (owner - context->sequences) * stride_of(tensor, axis));
}

region region_of(int32_t tensor, sequence **owner) {
  return (region){
      tensor, {owner, 1}, (*owner)->dims, 0, (*owner)->rows[tensor]};
}

static bool is_row_axis(const region *region, int32_t axis) {
  const onnxc_state_tensor *tensor = state_tensor(region->tensor);
  return tensor->kind == ONNXC_STATE_CACHE && tensor->axis == axis;
}

static int64_t extent_of(const region *region, int32_t axis) {
  if (axis == state_tensor(region->tensor)->batch_axis)
    return region->sequences.count;
  return is_row_axis(region, axis)
             ? region->rows
             : size_in(region->dims,
                       &onnxc_program.model.state[region->tensor]->shape[axis]);
}

typedef struct traversal {
  onnxc_context *context;
  const region *region;
  stretch_visitor *visit;
  void *user;
  int32_t outer_axes; // Those that are stepped through.
  uint64_t bytes;     // Of a stretch.
} traversal;

static void visit_from(const traversal *walk, int32_t axis,
                       const sequence *owner, uint64_t offset) {
  const region *region = walk->region;
  if (axis == walk->outer_axes) {
    walk->visit(walk->context, walk->user,
                elements_of(walk->context, region->tensor, owner,
                            owner->current_buffer) +
                    offset,
                walk->bytes);
    return;
  }
  bool is_batch = axis == state_tensor(region->tensor)->batch_axis;
  uint64_t stride = is_batch ? 0 : stride_of(region->tensor, axis);
  for (int64_t i = 0; i < extent_of(region, axis); ++i)
    visit_from(walk, axis + 1, is_batch ? region->sequences.items[i] : owner,
               offset + i * stride);
}

void visit_region(onnxc_context *context, const region *region,
                  stretch_visitor *visit, void *user) {
  const onnxc_state_tensor *tensor = state_tensor(region->tensor);
  const onnxc_port *port = onnxc_program.model.state[region->tensor];
  traversal walk = {context, region,     visit,
                    user,    port->rank, type_bytes(port->type)};
  for (bool is_dense = true;
       is_dense && walk.outer_axes > tensor->batch_axis + 1;) {
    int64_t extent = extent_of(region, --walk.outer_axes);
    walk.bytes *= extent;
    is_dense = extent == tensor->capacity[walk.outer_axes];
  }
  if (walk.bytes > 0)
    visit_from(&walk, 0, region->sequences.items[0],
               tensor->kind == ONNXC_STATE_CACHE
                   ? region->first_row * stride_of(region->tensor, tensor->axis)
                   : 0);
}

void copy_state(onnxc_context *context, void *to, const void *from,
                uint64_t bytes, direction direction) {
  if (onnxc_program.gpu)
    onnxc_program.gpu->hooks->copy(context, to, from, bytes, direction);
  else if (from)
    copy_bytes(to, from, bytes);
  else
    __builtin_memset(to, 0, bytes);
}
