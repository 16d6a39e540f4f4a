onnxc_layer(onnxcCache SOURCES
  Digest.cpp
  FileLock.cpp
  Store.cpp)

# The libraries of lib/OnDemand hold it too, and the precompiled header would tie those to MLIR.
set_property(TARGET onnxcCache PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
