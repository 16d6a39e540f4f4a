# onnxc_add_model(NAME MODEL file [DIMS name=N|name=LO..HI...] [CPU name] [EP name]
#                 [MEMORY_BUDGET size] [SHARED] [OPTIONS flag...])
#
# Compiles a model at build time. A target that links NAME can include <NAME.h>.

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.28)

if(NOT TARGET onnxc::onnxc)
  get_filename_component(_onnxc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_executable(onnxc::onnxc IMPORTED GLOBAL)
  set_target_properties(onnxc::onnxc PROPERTIES IMPORTED_LOCATION "${_onnxc_prefix}/bin/onnxc")
  unset(_onnxc_prefix)
endif()

function(onnxc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "MODEL;CPU;EP;MEMORY_BUDGET" "DIMS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "onnxc_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "onnxc_add_model(${name}): no value for ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "onnxc_add_model(${name}): MODEL is required")
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)

  set(flags ${arg_OPTIONS})
  foreach(dim IN LISTS arg_DIMS)
    list(APPEND flags --dim "${dim}")
  endforeach()
  foreach(keyword CPU EP MEMORY_BUDGET)
    if(DEFINED arg_${keyword})
      string(TOLOWER "--${keyword}" flag)
      string(REPLACE _ - flag "${flag}")
      list(APPEND flags ${flag} "${arg_${keyword}}")
    endif()
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.onnxc")
  if(arg_SHARED)
    set(kind SHARED)
    set(artifact "${folder}/${name}.so")
  else()
    set(kind STATIC)
    set(artifact "${folder}/${name}.a")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${artifact}" "${folder}/${name}.h"
    COMMAND onnxc::onnxc compile "${model}" -o "${artifact}" --depfile "${artifact}.d" ${flags}
    DEPENDS "${model}" onnxc::onnxc
    DEPFILE "${artifact}.d"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_custom_target(${name}_onnxc DEPENDS "${artifact}")

  add_library(${name} ${kind} IMPORTED GLOBAL)
  add_dependencies(${name} ${name}_onnxc)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${artifact}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  if(arg_SHARED)
    set_target_properties(${name} PROPERTIES IMPORTED_SONAME "${name}.so")
  else()
    # Before glibc 2.34, threads are in a library of their own.
    target_link_options(${name} INTERFACE -pthread)
  endif()
endfunction()

cmake_policy(POP)
