onnxc_layer(onnxcCPU USES onnxcTargetCommon SOURCES
  Codegen.cpp
  EmitProgram.cpp
  Function.cpp
  Kernel.cpp
  Machine.cpp
  Measure.cpp
  Steps.cpp
  Strategies/Attention.cpp
  Strategies/Conv.cpp
  Strategies/Depthwise.cpp
  Strategies/Loops.cpp
  Strategies/MatMul.cpp
  Strategies/Rows.cpp
  Strategies/Serial.cpp
  Strategies/Tiles.cpp
  Target.cpp)
