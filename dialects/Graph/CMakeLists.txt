onnxc_dialect(Graph USES onnxcSupport SOURCES
  Builder.cpp
  Dialect.cpp
  Evaluate.cpp
  Ops.cpp)
