# What a project gets that adds onnxc's source, as with FetchContent. The compiler has a toolchain of
# its own and must run at configure time, so it is built now, apart from that project.

message(STATUS "Building onnxc; the first time takes some minutes")
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CMAKE_TOOLCHAIN_FILE --unset=CFLAGS --unset=CXXFLAGS --unset=LDFLAGS
          "ONNXC_BUILD=${CMAKE_CURRENT_BINARY_DIR}/compiler" "${CMAKE_CURRENT_SOURCE_DIR}/tools/dev" build onnxc
  COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_CURRENT_BINARY_DIR}/compiler/lib/cmake/onnxc/onnxcConfig.cmake")
