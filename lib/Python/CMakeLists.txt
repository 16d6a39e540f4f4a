# The package is pure Python. In the build tree it finds the compiler at ../../bin.
file(GLOB_RECURSE files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS onnxc/*.py onnxc/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${PROJECT_BINARY_DIR}/python/${file} COPYONLY)
endforeach()
