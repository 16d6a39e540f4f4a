onnxc_layer(onnxcTargetCommon USES onnxcPasses SOURCES
  Attention.cpp
  BlockWeights.cpp
  Elementary.cpp
  Elements.cpp
  Emitter.cpp
  Lanes.cpp
  Lowering.cpp
  LowerToLLVM.cpp
  Math.cpp
  NarrowFloats.cpp
  Products.cpp
  Row.cpp
  RowAlgorithms.cpp
  Serial.cpp
  Team.cpp
  Tensors.cpp)
