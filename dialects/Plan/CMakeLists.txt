onnxc_dialect(Plan USES onnxcGraph SOURCES
  Dialect.cpp
  Layout.cpp
  Signature.cpp)
