# Defines the executable onnxc::onnxc, and the functions that docs/cmake.md describes.

if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "onnxc needs CMake 3.21 or later")
endif()

if(NOT TARGET onnxc::onnxc)
  get_filename_component(_onnxc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_executable(onnxc::onnxc IMPORTED GLOBAL)
  set_target_properties(onnxc::onnxc PROPERTIES
    IMPORTED_LOCATION "${_onnxc_prefix}/bin/onnxc" ONNXC_INCLUDE "${_onnxc_prefix}/include")
  unset(_onnxc_prefix)
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.28)
include("${CMAKE_CURRENT_LIST_DIR}/onnxcFlags.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/onnxcModels.cmake")
cmake_policy(POP)
