onnxc_layer(onnxcSupport SOURCES
  Accountant.cpp
  ByteSize.cpp
  ElementType.cpp
  Error.cpp
  Parallel.cpp
  Size.cpp
  SizeSyntax.cpp
  Symbols.cpp
  Weights.cpp)
