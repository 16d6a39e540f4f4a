# The runtime is built to a bitcode file for each processor. The compiler embeds them, and links one
# into each artifact.
set(sources Budget.c Collector.c Containers.c Context.c Custom.c Dynamic.c Launch.c Message.c
  Ownership.c Pool.c Ports.c Processor.c Run.c SavedState.c Serial.c State.c Strings.c Text.c
  Types.c Weights.c WeightsFile.c WeightsHashes.c)
set(for_linux Gpu/Gpu.c Gpu/GpuDriver.c Gpu/GpuSteps.c
  Systems/Linux.c Systems/LinuxCpus.c Systems/LinuxFiles.c)
set(for_none Systems/Bare.c Systems/BareLibrary.c)
set(flags -std=c11 -ffreestanding -nostdlibinc -fsigned-char
  -Wall -Wextra -Wpedantic -Werror -I${PROJECT_SOURCE_DIR}/include -I${CMAKE_CURRENT_SOURCE_DIR})

# Most loops make a few trips, and each compile pays to generate the code for them.
set(flags_for_control -fno-unroll-loops -fno-vectorize -fno-slp-vectorize)

set(flags_for_x86_64 -fPIC)
set(flags_for_aarch64 -fPIC -mno-outline-atomics) # Those are calls into libgcc.
set(flags_for_riscv64 -fPIC -march=rv64gc -mno-relax)
set(flags_for_thumbv7m -fshort-enums) # As GCC has them there.

set(runtimes)
foreach(triple x86_64-linux-gnu aarch64-linux-gnu riscv64-linux-gnu thumbv7m-none-eabi)
  string(REPLACE - ";" parts ${triple})
  list(POP_FRONT parts processor system)
  set(modules)
  foreach(source IN LISTS sources for_${system})
    cmake_path(GET source STEM name)
    set(module ${processor}-${name}.bc)
    add_custom_command(OUTPUT ${module}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/clang --no-default-config -target ${triple}
              ${flags} ${flags_for_${processor}} -O2 "$<$<NOT:$<STREQUAL:${source},Serial.c>>:${flags_for_control}>"
              -emit-llvm
              -MD -MF ${module}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${module}
      DEPENDS ${source} DEPFILE ${module}.d COMMAND_EXPAND_LISTS)
    list(APPEND modules ${module})
  endforeach()
  add_custom_command(OUTPUT ${processor}.bc COMMAND llvm-link ${modules} -o ${processor}.bc DEPENDS ${modules})
  list(APPEND runtimes ${processor}.bc)
endforeach()
add_custom_target(onnxc_runtime DEPENDS ${runtimes})

# Never built: it puts the sources into compile_commands.json, for editors and clang-tidy.
add_library(onnxc_runtime_sources OBJECT EXCLUDE_FROM_ALL ${sources} ${for_linux} ${for_none})
target_compile_options(onnxc_runtime_sources PRIVATE ${flags})
