// Fails a call, and writes its message.

#ifndef ONNXC_MESSAGE_H
#define ONNXC_MESSAGE_H

#include "Runtime.h"

#include <stdarg.h>

// These know %s, and %d for an int64_t. `fail` returns false; the first failure
// of a run keeps its status and message.
bool fail(onnxc_context *context, onnxc_status status, const char *format, ...);
void append(onnxc_context *context, const char *format, ...);
void append_list(onnxc_context *context, const char *format, va_list arguments);
void append_shape(onnxc_context *context, int64_t rank, const int64_t *shape);

#endif
