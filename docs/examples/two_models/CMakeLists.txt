cmake_minimum_required(VERSION 3.21)
project(two_models CXX)

find_package(onnxc REQUIRED)
onnxc_add_model(enlarge MODEL enlarge.onnxtxt)
onnxc_add_model(strokes MODEL ../demo/strokes.onnxtxt DIMS batch=1..8)

add_executable(two_models main.cpp)
target_compile_features(two_models PRIVATE cxx_std_20)
target_link_libraries(two_models PRIVATE enlarge strokes)
