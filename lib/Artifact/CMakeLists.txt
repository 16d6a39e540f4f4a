onnxc_layer(onnxcArtifact USES onnxcReport HIDES lldELF lldCommon SOURCES
  Cubin.cpp
  Depfile.cpp
  Descriptor.cpp
  Elf.cpp
  Embedded.cpp
  FileClaims.cpp
  Header.cpp
  Link.cpp
  Output.cpp
  Packing.cpp
  Panels.cpp
  WeightsFile.cpp)

# Its loops touch every weight. Without contraction, every host rounds them alike.
set_source_files_properties(Panels.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)

set(runtimes ${PROJECT_BINARY_DIR}/lib/Runtime)
set_source_files_properties(Embedded.cpp PROPERTIES
  COMPILE_OPTIONS "--embed-dir=${PROJECT_BINARY_DIR};--embed-dir=${PROJECT_SOURCE_DIR};-Wno-c23-extensions"
  OBJECT_DEPENDS "${runtimes}/x86_64.bc;${runtimes}/aarch64.bc;${runtimes}/riscv64.bc;${runtimes}/thumbv7m.bc"
  SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(onnxcArtifact onnxc_runtime)
