onnxc_layer(onnxcImport USES onnxcOnnx SOURCES
  BinaryModel.cpp
  Dataflow.cpp
  Duplicates.cpp
  File.cpp
  Identity.cpp
  Import.cpp
  InputTypes.cpp
  MergedDecoder.cpp
  ModelFile.cpp
  Npy.cpp
  SchemaBody.cpp
  State.cpp
  StateBounds.cpp
  StateNames.cpp
  Tensor.cpp
  ValueFile.cpp)
