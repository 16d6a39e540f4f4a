onnxc_layer(onnxcDriver USES onnxcCPU onnxcCUDA onnxcImport HIDES lldELF lldCommon ${CMAKE_DL_LIBS} SOURCES
  Artifact.cpp
  Compile.cpp
  Cubin.cpp
  Depfile.cpp
  Descriptor.cpp
  Elf.cpp
  Embedded.cpp
  FileClaims.cpp
  Fit.cpp
  Header.cpp
  Jit.cpp
  JsonFile.cpp
  Link.cpp
  MemoryMap.cpp
  MemoryProfile.cpp
  Output.cpp
  Packing.cpp
  Pipeline.cpp
  Plugins.cpp
  Providers.cpp
  Report.cpp
  ReportPage.cpp
  Session.cpp
  Summary.cpp
  TuningFile.cpp
  Warnings.cpp
  WeightsFile.cpp)

set(runtimes ${PROJECT_BINARY_DIR}/lib/Runtime)
set_source_files_properties(Embedded.cpp PROPERTIES
  COMPILE_OPTIONS "--embed-dir=${PROJECT_BINARY_DIR};--embed-dir=${PROJECT_SOURCE_DIR};-Wno-c23-extensions"
  OBJECT_DEPENDS "${runtimes}/x86_64.bc;${runtimes}/aarch64.bc;${runtimes}/riscv64.bc;${runtimes}/thumbv7m.bc"
  SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(onnxcDriver onnxc_runtime)
