onnxc_layer(onnxcSession USES onnxcArtifact ${CMAKE_DL_LIBS} SOURCES
  Artifact.cpp
  Session.cpp)
