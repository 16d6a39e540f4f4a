onnxc_layer(onnxcCompiler USES onnxcSession SOURCES
  Compile.cpp
  Fit.cpp
  Jit.cpp
  Pipeline.cpp
  Warnings.cpp)
