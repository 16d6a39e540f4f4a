#include "Routines.h"

#include "Message.h"

void refuse(const routine_call *call, const char *format, ...) {
  fail(call->context, ONNXC_INVALID_INPUT, "node '%s': ", call->node);
  va_list arguments;
  va_start(arguments, format);
  append_list(call->context, format, arguments);
  va_end(arguments);
}
