onnxc_dialect(Graph USES onnxcSupport SOURCES
  Builder.cpp
  Control.cpp
  Dialect.cpp
  Evaluate.cpp
  Ops.cpp)
