onnxc_layer(onnxcCPU USES onnxcTargetCommon SOURCES
  Codegen.cpp
  Elements.cpp
  EmitProgram.cpp
  Function.cpp
  Kernel.cpp
  Lanes.cpp
  LowerToLLVM.cpp
  Machine.cpp
  Strategies/Attention.cpp
  Strategies/Conv.cpp
  Strategies/Depthwise.cpp
  Strategies/Loops.cpp
  Strategies/MatMul.cpp
  Strategies/Rows.cpp
  Strategies/Tiles.cpp
  Target.cpp)
