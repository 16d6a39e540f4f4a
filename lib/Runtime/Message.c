// Error messages, without the C library's printf.

#include "Message.h"

// Writes to the end of a context's message, and drops what does not fit.
typedef struct writer {
  char *at, *last;
} writer;

static writer open_message(onnxc_context *context) {
  writer out = {context->message,
                context->message + sizeof context->message - 1};
  while (*out.at)
    ++out.at;
  return out;
}

static void put(writer *out, char c) {
  if (out->at < out->last)
    *out->at++ = c;
  *out->at = 0;
}

static void put_number(writer *out, int64_t number) {
  if (number < 0)
    put(out, '-');
  uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
  uint64_t place = 1;
  while (rest / place >= 10)
    place *= 10;
  for (; place > 0; place /= 10)
    put(out, (char)('0' + rest / place % 10));
}

void append_list(onnxc_context *context, const char *format,
                 va_list arguments) {
  writer out = open_message(context);
  for (; *format; ++format) {
    if (*format != '%')
      put(&out, *format);
    else if (*++format == 'd')
      put_number(&out, va_arg(arguments, int64_t));
    else
      for (const char *text = va_arg(arguments, const char *); *text; ++text)
        put(&out, *text);
  }
}

// Whether this is the run's first failure, and so may write the message.
static bool claim(onnxc_context *context, onnxc_status status) {
  int running = ONNXC_OK;
  return atomic_compare_exchange_strong(&context->status, &running, status);
}

bool fail(onnxc_context *context, onnxc_status status, const char *format,
          ...) {
  va_list arguments;
  va_start(arguments, format);
  if (claim(context, status))
    append_list(context, format, arguments);
  va_end(arguments);
  return false;
}

void append(onnxc_context *context, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  append_list(context, format, arguments);
  va_end(arguments);
}

void append_shape(onnxc_context *context, int64_t rank, const int64_t *shape) {
  append(context, "[");
  for (int64_t axis = 0; axis < rank; ++axis)
    append(context, axis ? ", %d" : "%d", shape[axis]);
  append(context, "]");
}

static void append_rejection(onnxc_context *context, const char *format,
                             int64_t first, int64_t second) {
  writer out = open_message(context);
  for (; *format; ++format) {
    if (*format != '{') {
      put(&out, *format);
    } else if (format[1] == '{') {
      put(&out, *format++);
    } else {
      put_number(&out, format[1] == '0' ? first : second);
      format += 2;
    }
  }
}

__attribute__((cold, noinline)) void
onnxc_runtime_reject(onnxc_context *context, const char *format, int64_t first,
                     int64_t second) {
  if (claim(context, ONNXC_INVALID_INPUT))
    append_rejection(context, format, first, second);
}

__attribute__((cold, noinline)) void
onnxc_runtime_reject_node(onnxc_context *context, int64_t position,
                          const char *format, int64_t first, int64_t second) {
  if (!claim(context, ONNXC_INVALID_INPUT))
    return;
  const onnxc_launch *launch = onnxc_program.model.launches[context->launch];
  append(context, "node '%s': ",
         position < launch->node_count ? launch->nodes[position] : "");
  append_rejection(context, format, first, second);
}
