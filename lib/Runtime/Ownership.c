// Lets one thread at a time use a context or a pool.
//
// The lock holds its owner's id. So a forked child, which has the locks of its
// parent but none of the threads, can tell that nobody will release one.

#include "Ownership.h"

#include "System.h"

claim_result claim_ownership(_Atomic thread_id *owner) {
  thread_id self = system_this_thread(), other = 0;
  while (!atomic_compare_exchange_strong(owner, &other, self))
    if (other != 0 && system_has_thread(other))
      return REFUSED;
  return other == 0 ? CLAIMED : INHERITED;
}

// The fork may have come between the release of a block and its replacement, so
// the memory that runs resize is neither used again nor released.
static void abandon_scratch(onnxc_context *context) {
  context->arena = (block){context->options.arena, 0};
  context->held_outputs = (block){0};
  for (int64_t i = 0; i <= onnxc_program.dynamic.block_count; ++i)
    context->blocks[i] = (block){0};
  context->heap = context->heap_top = NULL;
  context->dynamic_bytes = 0;
}

static bool claim_context(onnxc_context *context) {
  claim_result result = claim_ownership(&context->owner);
  if (result == INHERITED)
    abandon_scratch(context);
  return result != REFUSED;
}

bool enter_context(onnxc_context *context) {
  if (claim_context(context))
    return true;
  context->refused = system_this_thread();
  return false;
}

onnxc_status leave_context(onnxc_context *context, onnxc_status status) {
  thread_id self = context->owner;
  if (context->refused == self)
    atomic_compare_exchange_strong(&context->refused, &self, 0);
  release_ownership(&context->owner);
  return status;
}

bool await_context(onnxc_context *context, bool cancels) {
  if (context->owner == system_this_thread())
    return false;
  while (!claim_context(context)) {
    if (cancels)
      cancel(context);
    system_yield();
  }
  return true;
}

bool was_refused(const onnxc_context *context) {
  thread_id self = system_this_thread(), owner = context->owner;
  return context->refused == self || (owner != 0 && owner != self);
}
