onnxc_layer(onnxcConfig USES onnxcCPU onnxcCUDA onnxcImport HIDES ${CMAKE_DL_LIBS} SOURCES
  JsonFile.cpp
  MemoryProfile.cpp
  Plugins.cpp
  Providers.cpp
  TuningFile.cpp)
