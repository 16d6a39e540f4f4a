onnxc_layer(onnxcTargetCommon USES onnxcPasses SOURCES
  Elementary.cpp
  Emitter.cpp
  Math.cpp
  NarrowFloats.cpp)
