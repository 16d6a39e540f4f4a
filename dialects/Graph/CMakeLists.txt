onnxc_dialect(Graph USES onnxcSupport SOURCES
  Attributes.cpp
  Builder.cpp
  Control.cpp
  Dialect.cpp
  Evaluate.cpp
  Ops.cpp
  Products.cpp
  Verify.cpp)
