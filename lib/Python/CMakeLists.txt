# The package is pure Python. In the build tree it finds the compiler at ../../bin.
foreach(file __init__.py __main__.py _abi.py _compile.py _errors.py _metadata.py _session.py
    _values.py backend.py py.typed)
  configure_file(onnxc/${file} ${PROJECT_BINARY_DIR}/python/onnxc/${file} COPYONLY)
endforeach()
