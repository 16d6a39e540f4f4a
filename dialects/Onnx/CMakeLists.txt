onnxc_dialect(Onnx USES onnxcGraph ONNX::onnx protobuf::libprotobuf SOURCES
  Dialect.cpp
  Extensions.cpp
  Schema.cpp)
