# Defines the executable onnxc::onnxc, the library onnxc::compiler, and the functions that
# docs/cmake.md describes.

if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "onnxc needs CMake 3.21 or later")
endif()

if(NOT TARGET onnxc::onnxc)
  include("${CMAKE_CURRENT_LIST_DIR}/onnxcTargets.cmake")
  set_target_properties(onnxc::onnxc onnxc::headers PROPERTIES IMPORTED_GLOBAL TRUE)
  # The library runs on the machine that builds.
  if(NOT CMAKE_CROSSCOMPILING)
    include("${CMAKE_CURRENT_LIST_DIR}/onnxcLibraryTargets.cmake")
    set_target_properties(onnxc::compiler PROPERTIES IMPORTED_GLOBAL TRUE)
  endif()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.28)
include("${CMAKE_CURRENT_LIST_DIR}/onnxcFlags.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/onnxcModels.cmake")
cmake_policy(POP)
