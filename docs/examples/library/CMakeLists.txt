cmake_minimum_required(VERSION 3.21)
project(precompile CXX)

find_package(onnxc 0.2 REQUIRED)

add_executable(precompile main.cpp)
target_link_libraries(precompile PRIVATE onnxc::compiler)
