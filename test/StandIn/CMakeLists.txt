# Neither target uses onnxc_settings: the stand-in shares no code with what it tests.
add_library(onnxc-stand-in SHARED
  Api.cpp
  Driver.cpp
  Kernel.cpp
  LoadedModule.cpp
  Ptx/Asynchronous.cpp
  Ptx/Block.cpp
  Ptx/Collectives.cpp
  Ptx/Conversions.cpp
  Ptx/Decoder.cpp
  Ptx/Floats.cpp
  Ptx/Integers.cpp
  Ptx/Matrices.cpp
  Ptx/Memory.cpp
  Ptx/Moves.cpp
  Ptx/SharedMemory.cpp
  Ptx/Syntax.cpp
  Streams.cpp)
set_target_properties(onnxc-stand-in PROPERTIES
  OUTPUT_NAME cuda
  SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/StandIn
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(onnxc-stand-in PRIVATE -march=x86-64-v3 -O3 -DNDEBUG)
# With nodelete, the device and the counts outlast a dlclose.
target_link_options(onnxc-stand-in PRIVATE LINKER:-z,defs LINKER:-z,nodelete)

add_executable(onnxc-stand-in-tests DriverTest.cpp KernelTest.cpp)
target_link_libraries(onnxc-stand-in-tests PRIVATE onnxc-stand-in Catch2::Catch2WithMain)

foreach(target onnxc-stand-in onnxc-stand-in-tests)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
  target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -Wall -Wextra ${ONNXC_WERROR})
  target_link_libraries(${target} PRIVATE LLVM)
endforeach()
