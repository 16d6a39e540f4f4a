onnxc_layer(onnxcImport USES onnxcOnnx SOURCES
  BinaryModel.cpp
  Dataflow.cpp
  Duplicates.cpp
  File.cpp
  Identity.cpp
  Import.cpp
  InputTypes.cpp
  ModelFile.cpp
  Npy.cpp
  SchemaBody.cpp
  State.cpp
  Tensor.cpp
  ValueFile.cpp)
