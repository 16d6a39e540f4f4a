# How the compiler's own libraries and tools are built.

if(ONNXC_WARNINGS_AS_ERRORS)
  set(ONNXC_WERROR -Werror)
endif()

# The settings that every C++ target shares, which lets them share one precompiled header too.
add_library(onnxc_settings INTERFACE)
target_include_directories(onnxc_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(onnxc_settings SYSTEM INTERFACE ${PROJECT_BINARY_DIR} ${MLIR_INCLUDE_DIRS})
target_compile_definitions(onnxc_settings INTERFACE ONNXC_VERSION="${PROJECT_VERSION}")
target_compile_options(onnxc_settings INTERFACE -Wall -Wextra ${ONNXC_WERROR} $<$<BOOL:${UNIX}>:-fPIC>
  "SHELL:-Xclang -fno-pch-timestamp") # Or ccache could not reuse the precompiled header.

# A sanitizer's own functions are in the executable, so with one a library has undefined symbols.
if(ONNXC_SANITIZE)
  set(ONNXC_SANITIZERS -fsanitize=address,fuzzer-no-link -fno-sanitize-recover=all
    -fsanitize=array-bounds,float-cast-overflow,integer-divide-by-zero,shift,signed-integer-overflow)
  target_compile_options(onnxc_settings INTERFACE ${ONNXC_SANITIZERS})
  target_link_options(onnxc_settings INTERFACE ${ONNXC_SANITIZERS})
elseif(LINUX)
  set(ONNXC_ALL_DEFINED LINKER:-z,defs)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(onnxc_precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(onnxc_precompiled PRIVATE onnxc_settings)
target_precompile_headers(onnxc_precompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)

function(onnxc_use_settings target)
  target_link_libraries(${target} PUBLIC onnxc_settings)
  target_precompile_headers(${target} REUSE_FROM onnxc_precompiled)
  # Executables would get -fPIE, which the precompiled header was not made with.
  set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "" POSITION_INDEPENDENT_CODE OFF)

  # Most of a file's time goes into MLIR's templates. With CMAKE_UNITY_BUILD a folder pays that once.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# onnxc_layer(NAME SOURCES file... [USES library...])
#
# The objects of all layers make up the compiler's library: see Library.cmake.
function(onnxc_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(${name} OBJECT ${arg_SOURCES})
  onnxc_use_settings(${name})
  target_link_libraries(${name} PUBLIC ${arg_USES})
  set_property(GLOBAL APPEND PROPERTY ONNXC_LAYERS ${name})
endfunction()

# onnxc_add_plugin(NAME file...) makes lib/plugins/NAME.so, for `onnxc compile --plugin`.
function(onnxc_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  onnxc_use_settings(${name})
  target_link_libraries(${name} PRIVATE onnxc_internals)
  target_link_options(${name} PRIVATE ${ONNXC_ALL_DEFINED})
  set_target_properties(${name} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plugins)
endfunction()

# onnxc_tablegen(LAYER file.td OUTPUT "FLAGS" [OUTPUT "FLAGS"...])
function(onnxc_tablegen layer source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${output}
      COMMAND mlir-tblgen ${flags} -I ${PROJECT_SOURCE_DIR} -I ${MLIR_INCLUDE_DIRS} --write-if-changed
              -d ${output}.d -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
      DEPENDS ${source} DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${layer}_tablegen DEPENDS ${outputs})
  add_dependencies(${layer} ${layer}_tablegen)
endfunction()

# onnxc_dialect(Name [USES library...] SOURCES file...), for dialects/Name/Name.td
function(onnxc_dialect name)
  string(TOLOWER ${name} dialect)
  onnxc_layer(onnxc${name} ${ARGN})
  onnxc_tablegen(onnxc${name} ${name}.td
    Dialect.h.inc "-gen-dialect-decls -dialect=${dialect}"
    Dialect.cpp.inc "-gen-dialect-defs -dialect=${dialect}"
    Types.h.inc "-gen-typedef-decls -typedefs-dialect=${dialect}"
    Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=${dialect}"
    Attrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=${dialect}"
    Attrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=${dialect}"
    Enums.h.inc -gen-enum-decls
    Enums.cpp.inc -gen-enum-defs
    Interfaces.h.inc -gen-op-interface-decls
    Interfaces.cpp.inc -gen-op-interface-defs
    Ops.h.inc -gen-op-decls
    Ops.cpp.inc -gen-op-defs)
endfunction()
