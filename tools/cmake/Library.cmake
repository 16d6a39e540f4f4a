# libonnxc, the one shared library that holds the compiler. It has two faces:
#
#   onnxc_library    for other projects, which see only include/onnxc. They know it as onnxc::compiler.
#   onnxc_internals  for the tools, tests and plug-ins of this build, which also use the layers and MLIR.

add_library(onnxc_headers INTERFACE)
target_include_directories(onnxc_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

get_property(layers GLOBAL PROPERTY ONNXC_LAYERS)
add_library(onnxc_library SHARED)
target_link_libraries(onnxc_library PUBLIC onnxc_headers PRIVATE ${layers})
target_compile_features(onnxc_library PUBLIC cxx_std_20)
set_target_properties(onnxc_library PROPERTIES
  OUTPUT_NAME onnxc SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(LINUX)
  target_link_options(onnxc_library PRIVATE ${ONNXC_ALL_DEFINED}
    LINKER:-Bsymbolic-functions LINKER:--gc-sections LINKER:--as-needed)
endif()

# Sets `result` to every static library of LLVM, MLIR and lld. lld takes only what is used, in
# any order. They are named as files, since their targets would bring in the shared libLLVM.
function(onnxc_llvm_archives result)
  get_property(mlir GLOBAL PROPERTY MLIR_ALL_LIBS)
  set(files)
  foreach(library IN LISTS LLD_EXPORTED_TARGETS mlir LLVM_AVAILABLE_LIBS)
    get_target_property(type ${library} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      get_target_property(file ${library} LOCATION)
      list(APPEND files ${file})
    endif()
  endforeach()
  get_target_property(system_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(FILTER system_libraries EXCLUDE REGEX ^LLVM)
  set(${result} ${files} ${system_libraries} PARENT_SCOPE)
endfunction()

# lld initializes every back end of LLVM, so all would be linked. Empty initializers keep out the
# ones that are not named here.
function(onnxc_keep_back_ends)
  set(unused ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM unused ${ARGN})
  foreach(back_end IN LISTS unused)
    foreach(part Target TargetInfo TargetMC AsmParser AsmPrinter Disassembler)
      string(APPEND code "extern \"C\" void LLVMInitialize${back_end}${part}() {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT UnusedBackEnds.cpp CONTENT "${code}")
  target_sources(onnxc_library PRIVATE ${PROJECT_BINARY_DIR}/UnusedBackEnds.cpp)
endfunction()

if(ONNXC_STATIC_LLVM)
  onnxc_llvm_archives(llvm)
  onnxc_keep_back_ends(AArch64 ARM NVPTX RISCV WebAssembly X86)
  target_sources(onnxc_library PRIVATE ${CMAKE_CURRENT_LIST_DIR}/NoManifests.cpp)
  target_link_libraries(onnxc_library PRIVATE ${llvm})
else()
  set(llvm MLIR LLVM)
  target_link_libraries(onnxc_library PRIVATE lldCOFF lldELF lldMachO lldWasm ${llvm})
endif()

# The process may also load a libLLVM.so, as graphics drivers do. The two copies share no symbol if
# ours have a version of their own, and none is marked as unique in the process.
if(ONNXC_STATIC_LLVM AND LINUX)
  file(CONFIGURE OUTPUT onnxc.map CONTENT "ONNXC { global: *; };\n")
  target_link_options(onnxc_library PRIVATE
    LINKER:--version-script=${PROJECT_BINARY_DIR}/onnxc.map LINKER:--no-gnu-unique)
endif()

# Through an interface, the layers give their settings and not their objects. LLVM comes last, so
# that it adds only what the library lacks.
add_library(onnxc_internals INTERFACE)
target_link_libraries(onnxc_internals INTERFACE onnxc_library ${layers} ${llvm})
