// Feeds the result of one model to another.

#include <enlarge.h>
#include <onnxc/runtime.hpp>
#include <strokes.h>

#include <algorithm>
#include <array>
#include <iostream>

int main() try {
  onnxc::Context enlarge(enlarge_model()), strokes(strokes_model());

  std::array<uint8_t, 9> small{255, 0, 0, 0, 255, 0, 0, 0, 255};
  std::array<float, ENLARGE_OUT_LARGE_ELEMENTS> large{};
  enlarge.run({{small, {1, 1, 3, 3}}}, {large});

  auto outputs = strokes.run({{large, {1, 1, 5, 5}}});
  std::span<const float> probabilities = outputs[0].as<float>();
  std::array directions{"horizontal", "vertical", "falling", "rising"};
  std::cout << directions[std::ranges::max_element(probabilities) -
                          probabilities.begin()]
            << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
