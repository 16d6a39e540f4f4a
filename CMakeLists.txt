cmake_minimum_required(VERSION 3.28)
project(onnxc VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(MLIR 21.1 REQUIRED CONFIG)
find_package(LLD REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG) # ONNX's package expects it to be found already.
find_package(ONNX REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)

include(tools/cmake/Layers.cmake)

add_subdirectory(lib)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(targets)
add_subdirectory(tools)

set(ONNXC_PLUGINS "" CACHE STRING "Folders with plug-ins, to build with the compiler")
foreach(folder IN LISTS ONNXC_PLUGINS)
  cmake_path(GET folder FILENAME name)
  add_subdirectory(${folder} plugins/${name})
endforeach()

option(ONNXC_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
if(ONNXC_BUILD_TESTS)
  add_subdirectory(test)
endif()
