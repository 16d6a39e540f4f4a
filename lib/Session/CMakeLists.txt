onnxc_layer(onnxcSession USES onnxcArtifact HIDES ${CMAKE_DL_LIBS} SOURCES
  Artifact.cpp
  Session.cpp)
