// The C++ wrapper's errors, moves and views.

#include <onnxc/runtime.hpp>
#include <sums.h>

#include <array>
#include <cstring>

template <typename Function>
static bool fails(onnxc_status status, const char *words, Function function) {
  try {
    function();
  } catch (const onnxc::Error &error) {
    return error.status == status && std::strstr(error.what(), words);
  }
  return false;
}

int main() try {
  onnxc::Context first(sums_model()), context = std::move(first);
  std::vector<float> x(128, 1), small(3);
  std::vector<int64_t> integers(64);
  onnxc_options tight = onnxc_default_options();
  tight.memory_budget = 1;

  std::array failures{
      fails(ONNXC_OVER_BUDGET, "budget",
            [&] { onnxc::Context refused(sums_model(), tight); }),
      fails(ONNXC_INVALID_INPUT, "128 elements",
            [&] { context.run({{x, {3, 64}}}); }),
      fails(ONNXC_INVALID_INPUT, "int64",
            [&] { context.run({{integers, {1, 64}}}); }),
      fails(ONNXC_INVALID_ARGUMENT, "1 inputs", [&] { context.run({}); }),
      fails(ONNXC_INVALID_ARGUMENT, "no input 'z'; it has: x",
            [&] { context.run({{"z", x, {2, 64}}}); }),
      fails(ONNXC_INVALID_ARGUMENT, "'x' is given twice",
            [&] { context.run({{x, {2, 64}}, {"x", x, {2, 64}}}); }),
      fails(ONNXC_INVALID_ARGUMENT, "no output 'x'",
            [&] { context.outputIndex("x"); }),
      fails(ONNXC_INVALID_ARGUMENT, "'y'",
            [&] { context.run({{x, {2, 64}}}, {small}); }),
      fails(ONNXC_INVALID_ARGUMENT, "--state", [&] { context.saveState(); }),
      fails(ONNXC_INVALID_ARGUMENT, "that type",
            [&] { context.run({{x, {2, 64}}})[0].as<double>(); })};
  for (size_t i = 0; i < failures.size(); ++i)
    if (!failures[i])
      return static_cast<int>(10 + i);

  onnxc::Output y =
      context.run({{"x", std::span(x), {2, 64}}})[context.outputIndex("y")];
  return y.shape()[0] != 2 || y.as<float>().size() != 128 ||
         y.as<float>().back() != 64 * 64;
} catch (...) {
  return 2;
}
