# The runtime is compiled here, once for each triple, and the compiler embeds the results.
set(sources Budget.c Collector.c Containers.c Context.c Custom.c Decimal.c DerivedInputs.c Dynamic.c
  Generate.c HeapObjects.c Launch.c Memory.c Message.c Ownership.c Pieces.c Pool.c Ports.c Processor.c
  Routines.c Run.c Sampling.c SavedState.c Search.c Selection.c Serial.c Shapes.c Sizes.c Sort.c
  State.c StateCalls.c StateTensors.c Steps.c Strings.c Text.c Types.c Weights.c WeightsFile.c
  WeightsHashes.c)
set(gpu Gpu/Gpu.c Gpu/GpuDriver.c Gpu/GpuGraph.c Gpu/GpuMemory.c Gpu/GpuSteps.c)

set(flags -std=c11 -ffreestanding -nostdlibinc -fsigned-char -fvisibility=hidden -fno-stack-protector
  -Wall -Wextra -Wpedantic ${ONNXC_WERROR} -I${PROJECT_SOURCE_DIR}/include -I${CMAKE_CURRENT_SOURCE_DIR})
# Most loops make a few trips, and each artifact carries their code. A switch has a usual case, which
# a comparison reaches sooner than an indirect jump does.
set(flags_for_control -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -fno-jump-tables)

# onnxc_runtime(TRIPLE SYSTEM name... [LIBRARY name...] [FLAGS flag...] [GPU] [NO_OBJECT])
#
# Makes TRIPLE.bc, TRIPLE.o and TRIPLE-layouts.bc: see RuntimeFiles in lib/Artifact/Embedded.h. The
# names are those of files in Systems. A LIBRARY has functions that LLVM's code generator may call.
# With NO_OBJECT each compile generates the code, for its own CPU or version of the system.
function(onnxc_runtime triple)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GPU;NO_OBJECT" "" "SYSTEM;LIBRARY;FLAGS")
  set(own ${arg_SYSTEM} ${arg_LIBRARY})
  list(TRANSFORM own REPLACE ".+" "Systems/\\0.c")
  if(arg_GPU)
    list(APPEND own ${gpu})
  endif()
  set(clang ${LLVM_TOOLS_BINARY_DIR}/clang --no-default-config -target ${triple} ${arg_FLAGS})
  macro(to_bitcode source output)
    add_custom_command(OUTPUT ${output}
      COMMAND ${clang} ${flags} ${ARGN} -emit-llvm -MD -MF ${output}.d
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
      DEPENDS ${source} DEPFILE ${output}.d)
  endmacro()

  set(modules)
  set(library)
  foreach(source IN LISTS sources own)
    cmake_path(GET source STEM name)
    if(name IN_LIST arg_LIBRARY)
      list(APPEND library ${triple}-${name}.bc)
    else()
      list(APPEND modules ${triple}-${name}.bc)
    endif()
    if(name MATCHES "^(Search|Selection|Serial)$")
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
    COMMAND llvm-link ${triple}.bc ${library} -o ${triple}.bc
    DEPENDS ${modules} ${library} VERBATIM)
  to_bitcode(Layouts.c ${triple}-layouts.bc -g -fdebug-compilation-dir=. -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
  set(bitcode ${triple}.bc)
  set(layouts ${triple}-layouts.bc)
  set(object)
  if(NOT arg_NO_OBJECT)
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

# These serve glibc, musl and Android alike. Outlined atomics are calls into libgcc, and Android keeps
# x18 for itself.
set(linux SYSTEM Linux LinuxCpus LinuxFiles PagedHeap FLAGS -fPIC)
onnxc_runtime(x86_64-linux-gnu ${linux} GPU)
onnxc_runtime(aarch64-linux-gnu ${linux} -mno-outline-atomics -ffixed-x18 GPU)
onnxc_runtime(riscv64-linux-gnu ${linux} -march=rv64gc -mno-relax GPU)
onnxc_runtime(armv7-linux-gnueabihf ${linux} -mfpu=vfpv3-d16 LIBRARY NoLibm)

set(windows SYSTEM Windows WindowsFiles LIBRARY NoLibc WindowsStack FLAGS -funwind-tables)
onnxc_runtime(x86_64-windows-msvc ${windows} GPU)
onnxc_runtime(x86_64-windows-gnu ${windows} GPU)
onnxc_runtime(aarch64-windows-msvc ${windows})

set(apple SYSTEM Apple AppleFiles PagedHeap NO_OBJECT)
onnxc_runtime(arm64-apple-macos11 ${apple} FLAGS -mcpu=generic)
onnxc_runtime(x86_64-apple-macos11 ${apple})

onnxc_runtime(wasm32 SYSTEM Web NoFiles FLAGS -matomics NO_OBJECT)
onnxc_runtime(wasm32-wasip1 SYSTEM WasmObject LibcHeap NoFiles NoThreads FLAGS -matomics NO_OBJECT)

# Enums are short there, as GCC has them.
onnxc_runtime(thumbv7m-none-eabi SYSTEM Bare NoFiles NoThreads LIBRARY NoLibc NoLibm
  FLAGS -fshort-enums NO_OBJECT)

file(CONFIGURE OUTPUT Runtimes.inc CONTENT "${arrays}static const RuntimeFiles all[] = {\n${rows}};\n")
add_custom_target(onnxc_runtime DEPENDS ${files})
set_target_properties(onnxc_runtime PROPERTIES EMBEDDED_FILES "${files}")

# Never built: it puts the sources into compile_commands.json, for editors and clang-tidy.
file(GLOB systems Systems/*.c)
file(GLOB windows Systems/Windows*.c)
set_source_files_properties(${windows} PROPERTIES COMPILE_OPTIONS --target=x86_64-windows-gnu)
set_source_files_properties(Systems/Web.c PROPERTIES COMPILE_OPTIONS "--target=wasm32;-matomics")
add_library(onnxc_runtime_sources OBJECT EXCLUDE_FROM_ALL ${sources} ${gpu} ${systems} Layouts.c)
target_compile_options(onnxc_runtime_sources PRIVATE ${flags})
set_target_properties(onnxc_runtime_sources PROPERTIES UNITY_BUILD OFF)
