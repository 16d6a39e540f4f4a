// Lets one thread at a time use a context or a pool.

#ifndef ONNXC_OWNERSHIP_H
#define ONNXC_OWNERSHIP_H

#include "Runtime.h"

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

#endif
