// The driver's result codes.

#pragma once

#define STAND_IN_ERRORS(X)                                                     \
  X(INVALID_VALUE, 1)                                                          \
  X(OUT_OF_MEMORY, 2)                                                          \
  X(NOT_INITIALIZED, 3)                                                        \
  X(NO_DEVICE, 100)                                                            \
  X(INVALID_DEVICE, 101)                                                       \
  X(INVALID_CONTEXT, 201)                                                      \
  X(NO_BINARY_FOR_GPU, 209)                                                    \
  X(INVALID_PTX, 218)                                                          \
  X(INVALID_HANDLE, 400)                                                       \
  X(ILLEGAL_STATE, 401)                                                        \
  X(NOT_FOUND, 500)                                                            \
  X(ILLEGAL_ADDRESS, 700)                                                      \
  X(CONTEXT_IS_DESTROYED, 709)                                                 \
  X(ILLEGAL_INSTRUCTION, 715)                                                  \
  X(MISALIGNED_ADDRESS, 716)                                                   \
  X(INVALID_ADDRESS_SPACE, 717)                                                \
  X(LAUNCH_FAILED, 719)                                                        \
  X(NOT_SUPPORTED, 801)                                                        \
  X(STREAM_CAPTURE_UNSUPPORTED, 900)                                           \
  X(STREAM_CAPTURE_INVALIDATED, 901)                                           \
  X(STREAM_CAPTURE_IMPLICIT, 906)                                              \
  X(STREAM_CAPTURE_WRONG_THREAD, 908)                                          \
  X(GRAPH_EXEC_UPDATE_FAILURE, 910)                                            \
  X(UNKNOWN, 999)

enum CUresult : int {
  CUDA_SUCCESS = 0,
#define STAND_IN_ENUMERATOR(name, code) CUDA_ERROR_##name = (code),
  STAND_IN_ERRORS(STAND_IN_ENUMERATOR)
#undef STAND_IN_ENUMERATOR
};
