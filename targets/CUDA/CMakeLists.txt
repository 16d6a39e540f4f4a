onnxc_layer(onnxcCUDA USES onnxcTargetCommon SOURCES
  Codegen.cpp
  EmitKernels.cpp
  Gpu.cpp
  Kernel.cpp
  Strategies/Attention.cpp
  Strategies/BlockMatMul.cpp
  Strategies/Conv.cpp
  Strategies/Fragments.cpp
  Strategies/Loops.cpp
  Strategies/MatMul.cpp
  Strategies/Rows.cpp
  Strategies/Serial.cpp
  Strategies/SharedMatrix.cpp
  Strategies/Tiles.cpp
  Strategies/Vector.cpp
  Target.cpp
  ThreadTeam.cpp)
