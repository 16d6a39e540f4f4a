onnxc_layer(onnxcCompiler USES onnxcArtifact onnxcConfig onnxcSession SOURCES
  Advice.cpp
  CheckOptions.cpp
  Compile.cpp
  Dumps.cpp
  Emit.cpp
  Fit.cpp
  Jit.cpp
  Library.cpp
  Pipeline.cpp
  Plan.cpp
  Setup.cpp
  StopAfter.cpp
  Warnings.cpp)
