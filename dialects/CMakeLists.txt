add_subdirectory(Graph)
add_subdirectory(Onnx)
add_subdirectory(Plan)
