onnxc_layer(onnxcReport USES onnxcConfig SOURCES
  MemoryMap.cpp
  Report.cpp
  ReportPage.cpp
  Summary.cpp)
