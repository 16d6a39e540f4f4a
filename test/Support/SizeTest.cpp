#include "lib/Support/Size.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

using namespace onnxc;

static Size batch() { return Size::symbol("batch"); }
static Size seq() { return Size::symbol("seq"); }

TEST_CASE("equal polynomials have one form") {
  CHECK((batch() + 1) * (seq() - 1) == seq() * batch() + seq() - batch() - 1);
  CHECK(seq() - seq() == 0);
  CHECK(min(batch(), seq()) == min(seq(), batch()));
  CHECK(Size::symbol("pinned", 4, 4) == 4);
  CHECK(toString({2 * seq() - min(seq(), 512) - 1}) ==
        "[2*seq - min(seq, 512) - 1]");
}

TEST_CASE("division cancels factors and merges strides") {
  CHECK(floorDiv(batch() * seq() * 384, seq() * 32) == 12 * batch());
  CHECK(floorDiv(seq() - 1, 2) + 1 == ceilDiv(seq(), 2));
  CHECK(ceilDiv(ceilDiv(seq(), 2), 2) == ceilDiv(seq(), 4));
  CHECK(floorDiv(-7, 2) == -4);
}

TEST_CASE("bounds decide minima and maxima") {
  CHECK(min(seq(), INT64_MAX) == seq());
  CHECK(max(seq(), INT64_MIN) == seq());
  CHECK(min(Size::symbol("short", 1, 256), 512) ==
        Size::symbol("short", 1, 256));
  CHECK(provedAtMost(min(seq(), 512), seq()));
  CHECK_FALSE(provedAtMost(seq(), 512));
}

TEST_CASE("a broadcast is kept open unless it is decided") {
  CHECK(broadcast(seq(), 1) == seq());
  CHECK(broadcast(seq(), 8) == 8);
  CHECK(broadcast(min(seq(), 512), seq()) == seq());
  Size either = broadcast(batch(), seq());
  CHECK(either != batch());
  CHECK(either != seq());
  CHECK(broadcast(either, seq()) == either);
}

TEST_CASE("a broadcast of many sizes is a set") {
  Size forwards = 1, backwards = 1;
  for (int i = 0; i < 50; ++i) {
    forwards = broadcast(forwards, Size::symbol("n" + std::to_string(i)));
    backwards =
        broadcast(Size::symbol("n" + std::to_string(49 - i)), backwards);
  }
  CHECK(forwards == backwards);
  CHECK(broadcast(forwards, backwards) == forwards);
}

TEST_CASE("a size that cannot be one decides a broadcast") {
  CHECK(broadcast(seq(), 2 * batch()) == 2 * batch());
  CHECK(broadcast(seq(), 2 * batch() + 1) != 2 * batch() + 1);
}

namespace {
/// A random formula, with its value worked out in plain integers.
struct Sample {
  Size size;
  int64_t value;
};
} // namespace

static Sample sample(std::mt19937 &random, const int64_t (&dims)[2],
                     int depth) {
  if (depth == 0) {
    auto pick = static_cast<int64_t>(random() % 16);
    return pick < 8 ? Sample{pick % 2 ? seq() : batch(), dims[pick % 2]}
                    : Sample{pick - 11, pick - 11};
  }
  Sample a = sample(random, dims, depth - 1);
  Sample b = sample(random, dims, static_cast<int>(random() % depth));
  auto divisor = static_cast<int64_t>(random() % 6 + 1);
  Sample choices[] = {
      {a.size + b.size, a.value + b.value},
      {a.size - b.size, a.value - b.value},
      {a.size * b.size, a.value * b.value},
      {min(a.size, b.size), std::min(a.value, b.value)},
      {max(a.size, b.size), std::max(a.value, b.value)},
      {floorDiv(a.size, divisor), llvm::divideFloorSigned(a.value, divisor)}};
  return choices[random() % std::size(choices)];
}

TEST_CASE("simplifying, bounding and proving agree with plain integers") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const int64_t dims[] = {trial % 7, trial % 11};
    Sample a = sample(random, dims, 4), b = sample(random, dims, 2);
    INFO(toString({a.size, b.size}));
    REQUIRE(a.size.substitute([&](const Size::Atom &dim) {
      return dims[dim.name == "seq"];
    }) == a.value);
    REQUIRE(a.size.bounds().lo <= static_cast<double>(a.value));
    REQUIRE(a.size.bounds().hi >= static_cast<double>(a.value));
    REQUIRE((!provedAtMost(a.size, b.size) || a.value <= b.value));
  }
}
