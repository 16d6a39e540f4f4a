add_executable(onnxc
  onnxc/Bench.cpp
  onnxc/Compare.cpp
  onnxc/Compile.cpp
  onnxc/Eps.cpp
  onnxc/Flags.cpp
  onnxc/Inputs.cpp
  onnxc/Inspect.cpp
  onnxc/Main.cpp
  onnxc/Ops.cpp
  onnxc/Profile.cpp
  onnxc/Run.cpp
  onnxc/Tune.cpp
  onnxc/Verify.cpp)
onnxc_use_settings(onnxc)
target_link_libraries(onnxc PRIVATE onnxcDriver CLI11::CLI11 spdlog::spdlog)

add_executable(onnxc-opt onnxc-opt/Main.cpp)
onnxc_use_settings(onnxc-opt)
target_link_libraries(onnxc-opt PRIVATE onnxcDriver MLIROptLib)
