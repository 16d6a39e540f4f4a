onnxc_layer(onnxcTargetCommon USES onnxcPasses SOURCES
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
  Tensors.cpp)
