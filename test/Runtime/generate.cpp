// Generation through the C++ interface. It prints the tokens that follow a
// prompt.

#include "check.h"

#include <decoder.h>
#include <onnxc/runtime.hpp>

#include <algorithm>
#include <array>
#include <iostream>

static int run() {
  onnxc::Context context(decoder_model());
  auto print = [](int64_t token) {
    std::cout << token << '\n';
    return false;
  };
  onnxc::Generation first =
      context.generate({.prompt = {3, 1, 4, 1, 5, 9, 2, 6, 5},
                        .maxTokens = 5,
                        .onToken = print});
  CHECK(first.tokens.size() == 5 && first.finish == ONNXC_FINISH_MAX_TOKENS);

  context.copySequence(0, 1);
  std::vector<int64_t> last{first.tokens.back()};
  std::array<onnxc::Request, 2> both{
      {{.prompt = last, .maxTokens = 7, .onToken = print},
       {.prompt = last, .maxTokens = 3}}};
  std::vector<onnxc::Generation> more = context.generate(both);
  CHECK(std::ranges::equal(more[1].tokens, std::span(more[0].tokens).first(3)));

  context.select({1});
  context.run({{"input_ids", last, {1, 1}}});
  CHECK(context.sequenceLength(0) == 20 && context.sequenceLength(1) == 17);
  try {
    context.generate({.prompt = last, .onToken = [](int64_t) -> bool {
                        throw std::out_of_range("enough");
                      }});
  } catch (const std::out_of_range &) {
    return 0;
  }
  return 1;
}

int main() {
  try {
    return run();
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
