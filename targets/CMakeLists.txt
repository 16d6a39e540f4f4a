add_subdirectory(Common)
add_subdirectory(CPU)
