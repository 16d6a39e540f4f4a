onnxc_layer(onnxcArtifact USES onnxcReport SOURCES
  Code.cpp
  ConstantData.cpp
  Cubin.cpp
  Depfile.cpp
  Descriptor.cpp
  Embedded.cpp
  FileClaims.cpp
  Header.cpp
  JavaScript.cpp
  Output.cpp
  Packing.cpp
  Panels.cpp
  Platform.cpp
  Platforms/Apple.cpp
  Platforms/Elf.cpp
  Platforms/Firmware.cpp
  Platforms/Linking.cpp
  Platforms/Linux.cpp
  Platforms/WebAssembly.cpp
  Platforms/Windows.cpp
  Program.cpp
  RuntimeLayouts.cpp
  SizeTable.cpp
  SlotTable.cpp
  StateTable.cpp
  StepTable.cpp
  WeightsFile.cpp)

# Its loops touch every weight. Without contraction, every host rounds them alike.
set_source_files_properties(Panels.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)

get_target_property(runtimes onnxc_runtime EMBEDDED_FILES)
set_source_files_properties(Embedded.cpp PROPERTIES
  COMPILE_OPTIONS "--embed-dir=${PROJECT_BINARY_DIR};--embed-dir=${PROJECT_SOURCE_DIR};-Wno-c23-extensions"
  OBJECT_DEPENDS "${runtimes}"
  SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(onnxcArtifact onnxc_runtime)
