# Compiling from inside another program, through the command line and the cache.

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE programs)
add_library(onnxcOnDemand OBJECT CachedCompiler.cpp CompilerProcess.cpp MemoryFile.cpp)
onnxc_use_settings(onnxcOnDemand)
set_property(TARGET onnxcOnDemand PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
target_compile_definitions(onnxcOnDemand PRIVATE ONNXC_PROGRAMS="${programs}"
  ONNXC_LIBRARY="$<TARGET_SONAME_FILE_NAME:onnxc_library>")

# onnxc_guest_library(NAME EXPORTS symbol... SOURCES file...)
#
# A library that other people's programs load. It needs only glibc, and shows only these symbols,
# so it cannot clash with the program's own C++ library or LLVM.
function(onnxc_guest_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXPORTS;SOURCES")
  add_library(${name} MODULE ${arg_SOURCES} ${PROJECT_SOURCE_DIR}/lib/Support/ByteSize.cpp)
  onnxc_use_settings(${name})
  set_property(TARGET ${name} PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
  foreach(part TargetParser Support Demangle)
    list(APPEND archives ${LLVM_LIBRARY_DIR}/libLLVM${part}.a)
  endforeach()
  target_link_libraries(${name} PRIVATE onnxcOnDemand onnxcCache ${archives} ${CMAKE_DL_LIBS})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: ${arg_EXPORTS}; local: *; };\n")
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc ${ONNXC_ALL_DEFINED}
    LINKER:--gc-sections LINKER:--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  add_dependencies(onnxc_guests ${name})
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)
endfunction()

onnxc_guest_library(onnxc_cache EXPORTS onnxc_cache_* SOURCES ForPython.cpp)
