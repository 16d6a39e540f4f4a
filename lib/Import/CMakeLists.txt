onnxc_layer(onnxcImport USES onnxcOnnx SOURCES
  File.cpp
  Import.cpp
  ModelFile.cpp
  Npy.cpp
  Tensor.cpp)
