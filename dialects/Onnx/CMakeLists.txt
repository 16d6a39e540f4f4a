onnxc_dialect(Onnx USES onnxcGraph ONNX::onnx protobuf::libprotobuf SOURCES
  Dialect.cpp
  Schema.cpp)
