// The element types and the kinds of values.

#include "Types.h"

static const struct {
  const char *name;
  uint8_t bytes;
} types[] = {
    [ONNXC_FLOAT] = {"float", 4},
    [ONNXC_UINT8] = {"uint8", 1},
    [ONNXC_INT8] = {"int8", 1},
    [ONNXC_UINT16] = {"uint16", 2},
    [ONNXC_INT16] = {"int16", 2},
    [ONNXC_INT32] = {"int32", 4},
    [ONNXC_INT64] = {"int64", 8},
    [ONNXC_STRING] = {"string", 8},
    [ONNXC_BOOL] = {"bool", 1},
    [ONNXC_FLOAT16] = {"float16", 2},
    [ONNXC_DOUBLE] = {"double", 8},
    [ONNXC_UINT32] = {"uint32", 4},
    [ONNXC_UINT64] = {"uint64", 8},
    [ONNXC_BFLOAT16] = {"bfloat16", 2},
    [ONNXC_FLOAT8E4M3FN] = {"float8e4m3fn", 1},
    [ONNXC_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 1},
    [ONNXC_FLOAT8E5M2] = {"float8e5m2", 1},
    [ONNXC_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 1},
    [ONNXC_UINT4] = {"uint4", 1},
    [ONNXC_INT4] = {"int4", 1},
    [ONNXC_FLOAT4E2M1] = {"float4e2m1", 1},
    [ONNXC_FLOAT8E8M0] = {"float8e8m0", 1},
    [ONNXC_UINT2] = {"uint2", 1},
    [ONNXC_INT2] = {"int2", 1},
};

const char *type_name(int64_t type) {
  bool known =
      (uint64_t)type < sizeof types / sizeof *types && types[type].name;
  return known ? types[type].name : "an unknown type";
}

uint64_t type_bytes(int64_t type) { return types[type].bytes; }

const char *kind_name(int32_t kind) {
  static const char *const names[] = {"a tensor", "a sequence", "an optional",
                                      "a map"};
  return names[kind];
}
