find_package(Catch2 3 REQUIRED CONFIG)
add_executable(onnxc-unit-tests
  Artifact/ConstantDataTest.cpp
  Artifact/PanelsTest.cpp
  Import/BinaryModelTest.cpp
  Passes/DeviceTest.cpp
  Support/AccountantTest.cpp
  Support/ByteSizeTest.cpp
  Support/SizeTest.cpp
  Support/WeightsTest.cpp
  Targets/CPU/MicrokernelTest.cpp
  Targets/CPU/StrengthReductionTest.cpp)
onnxc_use_settings(onnxc-unit-tests)
target_link_libraries(onnxc-unit-tests PRIVATE onnxc_internals Catch2::Catch2WithMain)
add_subdirectory(Fuzz)
add_subdirectory(StandIn)

add_subdirectory(../docs/examples/plugin plugin)

file(CONFIGURE OUTPUT lit.site.cfg.py @ONLY CONTENT [[
config.test_exec_root = "@CMAKE_CURRENT_BINARY_DIR@"
config.tool_folders = ["@PROJECT_BINARY_DIR@/bin", "@LLVM_TOOLS_BINARY_DIR@/../libexec/llvm"]
lit_config.load_config(config, "@CMAKE_CURRENT_SOURCE_DIR@/lit.cfg.py")
]])

include(Suites.cmake)

# The headers that the C programs among the tests and examples include, for clang-tidy.
add_custom_target(onnxc_model_headers)
set(flags_for_values --custom-op=acme.Shout=shout)
set(flags_for_busy --state=auto --dim=past=0..4)
set(flags_for_strokes --dim=batch=1..8)
set(flags_for_minilm --dim=sequence_length=1..256)
foreach(model Runtime/busy Runtime/sums Runtime/doubler Runtime/values ../docs/examples/demo/strokes
    ../docs/examples/two_models/enlarge Models/minilm)
  get_filename_component(name ${model} NAME)
  add_custom_command(TARGET onnxc_model_headers POST_BUILD
    COMMAND onnxc compile ${CMAKE_CURRENT_SOURCE_DIR}/${model}.onnxtxt ${flags_for_${name}}
            -o ${PROJECT_BINARY_DIR}/headers/${name}.o)
endforeach()
add_custom_command(TARGET onnxc_model_headers POST_BUILD
  COMMAND onnxc compile ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/doubler.onnxtxt -o ${PROJECT_BINARY_DIR}/headers/m.o
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/Models
          ${Python3_EXECUTABLE} -c "import decoders, onnx; onnx.save(decoders.decoder('grouped'), 'decoder.onnx')"
  COMMAND onnxc compile decoder.onnx --state=auto --dim=batch=1..3 --dim=past=0..40
          -o ${PROJECT_BINARY_DIR}/headers/decoder.o
  VERBATIM)
add_dependencies(onnxc_model_headers onnxc)
