cmake_minimum_required(VERSION 3.21...3.28)
if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(lib/cmake/Fetched.cmake)
  return()
endif()
cmake_minimum_required(VERSION 3.28) # A project that fetches onnxc may have an older CMake.
project(onnxc VERSION 0.2.0 LANGUAGES C CXX)

option(ONNXC_BUILD_TESTS "Build the tests" ON)
option(ONNXC_SANITIZE "Check addresses and arithmetic, and count coverage for the fuzzers" OFF)
option(ONNXC_STATIC_LLVM "Link the parts of LLVM and MLIR that onnxc uses into its library" ON)
option(ONNXC_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ONNXC_PLUGINS "" CACHE STRING "Folders with plug-ins, to build with the compiler")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Libraries that were installed with the C++ compiler come before those of the system.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH toolchain)
cmake_path(GET toolchain PARENT_PATH toolchain)
list(APPEND CMAKE_PREFIX_PATH ${toolchain})

find_package(MLIR 21.1 REQUIRED CONFIG)
find_package(LLD REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG) # ONNX's package expects it to be found already.
find_package(ONNX REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

include(GNUInstallDirs)
include(tools/cmake/Layers.cmake)

add_subdirectory(lib)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(targets)
include(tools/cmake/Library.cmake)
add_subdirectory(tools)

foreach(folder IN LISTS ONNXC_PLUGINS)
  cmake_path(GET folder FILENAME name)
  add_subdirectory(${folder} plugins/${name})
endforeach()

if(ONNXC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()

include(tools/cmake/Install.cmake)
