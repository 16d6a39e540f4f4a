onnxc_layer(onnxcConfig USES onnxcCPU onnxcCUDA onnxcImport SOURCES
  JsonFile.cpp
  MemoryProfile.cpp
  Plugins.cpp
  Providers.cpp
  TuningFile.cpp)
