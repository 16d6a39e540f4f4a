onnxc_layer(onnxcSupport SOURCES
  ByteSize.cpp
  ElementType.cpp
  Error.cpp
  Size.cpp
  SizeSyntax.cpp
  Weights.cpp)
