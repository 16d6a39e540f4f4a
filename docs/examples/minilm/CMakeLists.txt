cmake_minimum_required(VERSION 3.21)
project(similar C)

find_package(onnxc REQUIRED)
onnxc_add_model(minilm MODEL minilm.onnx DIMS batch_size=1..8 sequence_length=1..256)

add_executable(similar similar.c)
target_link_libraries(similar PRIVATE minilm m)
