# The build tree is laid out like an installation, so CMAKE_PREFIX_PATH can name it.
include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/onnxc)
configure_file(onnxcConfig.cmake ${package}/onnxcConfig.cmake COPYONLY)
write_basic_package_version_file(${package}/onnxcConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(${PROJECT_SOURCE_DIR}/include/onnxc/runtime.h
  ${PROJECT_BINARY_DIR}/include/onnxc/runtime.h COPYONLY)
