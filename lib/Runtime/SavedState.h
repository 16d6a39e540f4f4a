// Writes a state as bytes, and reads it back.

#ifndef ONNXC_SAVED_STATE_H
#define ONNXC_SAVED_STATE_H

#include "Runtime.h"

onnxc_status save_state(onnxc_context *context, void *buffer, size_t capacity,
                        size_t *bytes);
onnxc_status restore_state(onnxc_context *context, const void *saved,
                           size_t bytes);

#endif
