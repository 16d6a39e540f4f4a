# The suites that CTest runs; docs/testing.md describes them. Each uses all cores by itself.

add_test(NAME unit COMMAND onnxc-unit-tests)
add_test(NAME stand-in COMMAND onnxc-stand-in-tests)
set_tests_properties(unit stand-in PROPERTIES LABELS "unit;quick")

find_program(ONNXC_LIT lit REQUIRED)
add_test(NAME lit COMMAND ${ONNXC_LIT} --succinct --verbose ${CMAKE_CURRENT_BINARY_DIR})
set_tests_properties(lit PROPERTIES LABELS "lit;quick" RUN_SERIAL ON)

# onnxc_pytest(NAME LABELS label... COMMAND argument... [CONFIGURATIONS Full])
function(onnxc_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS;COMMAND;CONFIGURATIONS")
  add_test(NAME ${name} COMMAND ${arg_COMMAND} --quiet CONFIGURATIONS ${arg_CONFIGURATIONS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(path ${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/test/Models)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" RUN_SERIAL ON
    ENVIRONMENT "PYTHONPATH=${path};PYTHONDONTWRITEBYTECODE=1")
endfunction()

set(models ${Python3_EXECUTABLE} -m pytest -n auto test/Models)
onnxc_pytest(quick-models LABELS models quick COMMAND ${models} -m "quick and not sweep")
onnxc_pytest(models LABELS models COMMAND ${models} -m "not quick and not sweep")

# Only `ctest -C Full` runs these. test/Large takes the Python on the PATH, which needs the packages
# of tools/env/bench.yml.
onnxc_pytest(sweep LABELS sweep CONFIGURATIONS Full COMMAND ${models} -m sweep)
onnxc_pytest(large LABELS large CONFIGURATIONS Full COMMAND python -m pytest test/Large)
set_tests_properties(large PROPERTIES
  ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tools/bench)
