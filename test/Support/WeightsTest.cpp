#include "lib/Support/Weights.h"

#include "mlir/IR/Builders.h"

#include <catch2/catch_test_macros.hpp>

using namespace onnxc;

TEST_CASE("weights are one only if all their bytes are equal") {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  constexpr int64_t size = 10'000;
  // Only the ends of a weight are hashed at first, and these have equal ends.
  auto withMiddle = [&](char middle) {
    std::string bytes(size, 'x');
    bytes[size / 2] = middle;
    return storeConstant(size, mlir::Builder(&context).getI8Type(),
                         OwnedBytes::adopt(bytes));
  };
  ElementsAttr first = withMiddle('a'), second = withMiddle('b');
  CHECK(constantBytes(first).data[size / 2] == 'a');
  CHECK(constantBytes(second).data[size / 2] == 'b');
  CHECK((withMiddle('a') == first));
  CHECK((withMiddle('b') == second));
}
