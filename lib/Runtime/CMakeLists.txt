# The runtime is built to one bitcode file, which the compiler embeds and links into each artifact.
set(triple x86_64-unknown-linux-gnu)
set(sources Budget.c Containers.c Context.c Custom.c Dynamic.c Gpu.c GpuDriver.c GpuSteps.c
  Launch.c Linux.c LinuxFiles.c Message.c Pool.c
  Ports.c Run.c Serial.c Strings.c Text.c Types.c Weights.c)
set(flags -std=c11 -ffreestanding -nostdlibinc -Wall -Wextra -Wpedantic -Werror -I${PROJECT_SOURCE_DIR}/include)

set(modules)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${source}.bc
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/clang --no-default-config -target ${triple} ${flags} -O2 -fPIC -emit-llvm
            -MD -MF ${source}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${source}.bc
    DEPENDS ${source} DEPFILE ${source}.d)
  list(APPEND modules ${source}.bc)
endforeach()
add_custom_command(OUTPUT ${triple}.bc COMMAND llvm-link ${modules} -o ${triple}.bc DEPENDS ${modules})
add_custom_target(onnxc_runtime DEPENDS ${triple}.bc)

# Never built: it puts the sources into compile_commands.json, for editors and clang-tidy.
add_library(onnxc_runtime_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(onnxc_runtime_sources PRIVATE ${flags})
