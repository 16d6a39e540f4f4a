cmake_minimum_required(VERSION 3.21)
project(demo C)

find_package(onnxc REQUIRED)
onnxc_add_model(strokes MODEL strokes.onnxtxt DIMS batch=1..8)

add_executable(demo main.c)
target_link_libraries(demo PRIVATE strokes)
