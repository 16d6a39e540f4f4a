# In the ordinary build it has no coverage to go by; `tools/dev fuzz` has one with ONNXC_SANITIZE.
add_executable(onnxc-fuzz Fuzz.cpp MutateModel.cpp fuzzed.o)
onnxc_use_settings(onnxc-fuzz)
target_link_libraries(onnxc-fuzz PRIVATE onnxc_internals)
target_link_options(onnxc-fuzz PRIVATE -fsanitize=fuzzer)
set_source_files_properties(Fuzz.cpp PROPERTIES
  COMPILE_DEFINITIONS ONNXC_FUZZED_WEIGHTS="${CMAKE_CURRENT_BINARY_DIR}/fuzzed.weights")

# By way of LLVM IR, so that the sanitizers see the runtime and the kernels.
set(model ${PROJECT_SOURCE_DIR}/test/Released/0.1.0/model.onnxtxt)
set(flags --cpu=x86-64-v2 --weights=external --state=auto --dim=past=0..4)
add_custom_command(OUTPUT fuzzed.o
  COMMAND onnxc compile ${model} ${flags} -o fuzzed.a
  COMMAND onnxc compile ${model} ${flags} -o fuzzed.ll --emit=llvm
  COMMAND ${CMAKE_C_COMPILER} -O1 -fPIC -Wno-override-module -Wno-unused-command-line-argument
          ${ONNXC_SANITIZERS} -mllvm -force-attribute=sanitize_address -c fuzzed.ll -o fuzzed.o
  DEPENDS onnxc ${model})
