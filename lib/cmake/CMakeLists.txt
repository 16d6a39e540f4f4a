# The build tree is laid out like an installation, so CMAKE_PREFIX_PATH can name it.
include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/onnxc)
foreach(part Config Flags Models)
  configure_file(onnxc${part}.cmake ${package}/onnxc${part}.cmake COPYONLY)
endforeach()
write_basic_package_version_file(${package}/onnxcConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
foreach(header include/onnxc/runtime.h include/onnxc/runtime.hpp)
  configure_file(${PROJECT_SOURCE_DIR}/${header} ${PROJECT_BINARY_DIR}/${header} COPYONLY)
endforeach()
