onnxc_dialect(Plan USES onnxcGraph SOURCES
  Dialect.cpp
  KernelSizes.cpp
  Layout.cpp
  Signature.cpp)
