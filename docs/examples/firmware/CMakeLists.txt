cmake_minimum_required(VERSION 3.21)
project(firmware C ASM)

find_package(onnxc REQUIRED)
onnxc_add_model(strokes MODEL ../demo/strokes.onnxtxt DIMS batch=1..8)

add_executable(firmware main.c start.S)
target_link_options(firmware PRIVATE -nostdlib LINKER:-z,noexecstack -T ${CMAKE_CURRENT_SOURCE_DIR}/mps2.ld)
target_link_libraries(firmware PRIVATE strokes gcc)
