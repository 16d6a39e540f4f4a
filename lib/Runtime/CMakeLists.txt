# The runtime is compiled here, once for each triple, and the compiler embeds the results.
set(sources Budget.c Collector.c Containers.c Context.c Custom.c Dynamic.c HeapObjects.c Launch.c
  Memory.c Message.c Ownership.c Pool.c Ports.c Processor.c Routines.c Run.c SavedState.c
  Selection.c Serial.c Sizes.c Sort.c State.c Steps.c Strings.c Text.c Types.c Weights.c
  WeightsFile.c WeightsHashes.c)
set(gpu Gpu/Gpu.c Gpu/GpuDriver.c Gpu/GpuSteps.c)
set(linux Systems/Linux.c Systems/LinuxCpus.c Systems/LinuxFiles.c)
set(bare Systems/Bare.c Systems/BareLibrary.c)

set(flags -std=c11 -ffreestanding -nostdlibinc -fsigned-char -fvisibility=hidden
  -Wall -Wextra -Wpedantic ${ONNXC_WERROR} -I${PROJECT_SOURCE_DIR}/include -I${CMAKE_CURRENT_SOURCE_DIR})
# Most loops make a few trips, and each artifact carries their code. A switch has a usual case, which
# a comparison reaches sooner than an indirect jump does.
set(flags_for_control -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -fno-jump-tables)

# onnxc_runtime(TRIPLE SOURCES file... [FLAGS flag...] [DEPENDS_ON_CPU])
#
# Makes TRIPLE.bc, TRIPLE.o and TRIPLE-layouts.bc: see RuntimeFiles in lib/Artifact/Embedded.h. With
# DEPENDS_ON_CPU there is no object, and each compile generates the code for its own CPU.
function(onnxc_runtime triple)
  cmake_parse_arguments(PARSE_ARGV 1 arg DEPENDS_ON_CPU "" "SOURCES;FLAGS")
  set(clang ${LLVM_TOOLS_BINARY_DIR}/clang --no-default-config -target ${triple} ${arg_FLAGS})
  macro(to_bitcode source output)
    add_custom_command(OUTPUT ${output}
      COMMAND ${clang} ${flags} ${ARGN} -emit-llvm -MD -MF ${output}.d
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
      DEPENDS ${source} DEPFILE ${output}.d)
  endmacro()

  set(modules)
  foreach(source IN LISTS sources arg_SOURCES)
    cmake_path(GET source STEM name)
    list(APPEND modules ${triple}-${name}.bc)
    if(name MATCHES "^(Selection|Serial)$")
      to_bitcode(${source} ${triple}-${name}.bc -O2)
    else()
      to_bitcode(${source} ${triple}-${name}.bc -O2 ${flags_for_control})
    endif()
  endforeach()
  # Only the names that begin with onnxc_ are left to collide with a custom op's. The others can then
  # be inlined from one file into another.
  set(passes "internalize,cgscc(inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)),globaldce")
  add_custom_command(OUTPUT ${triple}.bc
    COMMAND llvm-link ${modules} -o ${triple}.bc
    COMMAND opt -passes=${passes} -internalize-public-api-list=onnxc_* ${triple}.bc -o ${triple}.bc
    DEPENDS ${modules} VERBATIM)
  to_bitcode(Layouts.c ${triple}-layouts.bc -g -fdebug-compilation-dir=. -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
  set(bitcode ${triple}.bc)
  set(layouts ${triple}-layouts.bc)
  set(object)
  if(NOT arg_DEPENDS_ON_CPU)
    set(object ${triple}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${clang} -O2 -Xclang -disable-llvm-passes -ffunction-sections -fdata-sections -fno-addrsig
              -c ${bitcode} -o ${object}
      DEPENDS ${bitcode})
  endif()

  string(APPEND rows "{\"${triple}\"")
  foreach(file IN ITEMS "${bitcode}" "${object}" "${layouts}")
    if(file)
      string(MAKE_C_IDENTIFIER ${file} array)
      string(APPEND arrays "alignas(8) static constexpr unsigned char ${array}[] = {\n#embed \"lib/Runtime/${file}\"\n};\n")
      string(APPEND rows ", asView(${array})")
      list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/${file})
    else()
      string(APPEND rows ", {}")
    endif()
  endforeach()
  string(APPEND rows "},\n")
  foreach(variable arrays rows files)
    set(${variable} "${${variable}}" PARENT_SCOPE)
  endforeach()
endfunction()

onnxc_runtime(x86_64-linux-gnu SOURCES ${linux} ${gpu} FLAGS -fPIC)
# Outlined atomics are calls into libgcc.
onnxc_runtime(aarch64-linux-gnu SOURCES ${linux} ${gpu} FLAGS -fPIC -mno-outline-atomics)
onnxc_runtime(riscv64-linux-gnu SOURCES ${linux} ${gpu} FLAGS -fPIC -march=rv64gc -mno-relax)
# Enums are short there, as GCC has them.
onnxc_runtime(thumbv7m-none-eabi SOURCES ${bare} FLAGS -fshort-enums DEPENDS_ON_CPU)

file(CONFIGURE OUTPUT Runtimes.inc CONTENT "${arrays}static const RuntimeFiles all[] = {\n${rows}};\n")
add_custom_target(onnxc_runtime DEPENDS ${files})
set_target_properties(onnxc_runtime PROPERTIES EMBEDDED_FILES "${files}")

# Never built: it puts the sources into compile_commands.json, for editors and clang-tidy.
add_library(onnxc_runtime_sources OBJECT EXCLUDE_FROM_ALL ${sources} ${gpu} ${linux} ${bare} Layouts.c)
target_compile_options(onnxc_runtime_sources PRIVATE ${flags})
set_target_properties(onnxc_runtime_sources PROPERTIES UNITY_BUILD OFF)
