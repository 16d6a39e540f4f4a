onnxc_layer(onnxcTargetCommon USES onnxcPasses SOURCES
  Emitter.cpp
  Math.cpp)
