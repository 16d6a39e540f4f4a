# What `cmake --install` installs, in the components compiler, python and manual. The build tree gets
# the same CMake package and headers, so CMAKE_PREFIX_PATH can name either.

include(CMakePackageConfigHelpers)

set(built_package ${PROJECT_BINARY_DIR}/lib/cmake/onnxc)
set(installed_package ${CMAKE_INSTALL_LIBDIR}/cmake/onnxc)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)

# One search path serves the build and the installation. To change it later, CMake would pad it with
# an empty entry, which means the current folder.
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
set_property(TARGET onnxc APPEND PROPERTY INSTALL_RPATH ${origin}/${libraries} ${origin}/../lib)
set_target_properties(onnxc onnxc_library PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

set_target_properties(onnxc_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(onnxc_library PROPERTIES EXPORT_NAME compiler)

# The library has an export set of its own, which a project that cross compiles leaves out.
install(TARGETS onnxc onnxc_headers EXPORT onnxcTargets)
install(TARGETS onnxc_library EXPORT onnxcLibraryTargets)
foreach(set onnxcTargets onnxcLibraryTargets)
  export(EXPORT ${set} NAMESPACE onnxc:: FILE ${built_package}/${set}.cmake)
  install(EXPORT ${set} NAMESPACE onnxc:: DESTINATION ${installed_package})
endforeach()

foreach(file onnxcConfig.cmake onnxcFlags.cmake onnxcModels.cmake)
  configure_file(lib/cmake/${file} ${built_package}/${file} COPYONLY)
  install(FILES lib/cmake/${file} DESTINATION ${installed_package})
endforeach()
write_basic_package_version_file(${built_package}/onnxcConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${built_package}/onnxcConfigVersion.cmake DESTINATION ${installed_package})

# plugin.h is not among them, since a plug-in is built with the compiler's source.
foreach(header compiler.h error.h options.h runtime.h runtime.hpp)
  configure_file(include/onnxc/${header} include/onnxc/${header} COPYONLY)
  install(FILES include/onnxc/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/onnxc)
endforeach()

set(ONNXC_INSTALL_PYTHONDIR lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages
  CACHE STRING "Where the Python package is installed, relative to the prefix")
install(DIRECTORY lib/Python/onnxc DESTINATION ${ONNXC_INSTALL_PYTHONDIR} COMPONENT python
  PATTERN __pycache__ EXCLUDE)

install(FILES README.md TYPE DOC COMPONENT manual)
install(DIRECTORY docs TYPE DOC COMPONENT manual)
