// The element types and the kinds of values.

#ifndef ONNXC_TYPES_H
#define ONNXC_TYPES_H

#include "Runtime.h"

const char *type_name(int64_t type);
const char *kind_name(int32_t kind);
// Of an element in a kernel's buffer, where a string is its number.
uint64_t type_bytes(int64_t type);

#endif
