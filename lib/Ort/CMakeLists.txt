# The execution provider for ONNX Runtime. It needs that project's headers, and none of its code.

find_path(ONNXC_ORT_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The headers of ONNX Runtime 1.24 or later")
if(NOT ONNXC_ORT_HEADERS)
  message(WARNING "ONNX Runtime's headers were not found, so libonnxc_provider.so is left out")
  return()
endif()

onnxc_guest_library(onnxc_provider EXPORTS CreateEpFactories ReleaseEpFactory SOURCES
  ContextNode.cpp
  ExecutionProvider.cpp
  Factory.cpp
  Kernel.cpp
  ModelWriter.cpp
  Partition.cpp
  PoolExecutor.cpp
  Settings.cpp)
target_include_directories(onnxc_provider SYSTEM PRIVATE ${ONNXC_ORT_HEADERS})
