onnxc_layer(onnxcReport USES onnxcConfig SOURCES
  MemoryMap.cpp
  Refusal.cpp Report.cpp
  ReportPage.cpp
  Summary.cpp)
