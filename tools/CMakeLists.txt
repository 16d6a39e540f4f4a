add_executable(onnxc
  onnxc/Bench.cpp
  onnxc/BenchGeneration.cpp
  onnxc/Cache.cpp
  onnxc/Compare.cpp
  onnxc/Compile.cpp
  onnxc/Describe.cpp
  onnxc/Eps.cpp
  onnxc/Flags.cpp
  onnxc/Inputs.cpp
  onnxc/Inspect.cpp
  onnxc/Main.cpp
  onnxc/OnnxRuntime.cpp
  onnxc/Ops.cpp
  onnxc/Probes.cpp
  onnxc/Profile.cpp
  onnxc/Run.cpp
  onnxc/Tune.cpp
  onnxc/Verify.cpp)
onnxc_use_settings(onnxc)
add_dependencies(onnxc onnxc_guests) # An installation has them too.
target_link_libraries(onnxc PRIVATE onnxc_internals CLI11::CLI11 spdlog::spdlog)
set_source_files_properties(onnxc/OnnxRuntime.cpp PROPERTIES
  COMPILE_OPTIONS "--embed-dir=${PROJECT_SOURCE_DIR};-Wno-c23-extensions"
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/onnxc/run_onnxruntime.py
  SKIP_PRECOMPILE_HEADERS ON)

add_executable(onnxc-opt onnxc-opt/Main.cpp)
onnxc_use_settings(onnxc-opt)
target_link_libraries(onnxc-opt PRIVATE onnxc_internals)
