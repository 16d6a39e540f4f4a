#include "lib/Artifact/Panels.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <limits>
#include <numeric>
#include <vector>

using namespace onnxc;

template <typename Element>
static std::vector<Element> packed(const std::vector<Element> &source,
                                   const PanelFormat &format,
                                   int64_t linesAtOnce) {
  PanelPacker packer(reinterpret_cast<const char *>(source.data()),
                     sizeof(Element), format);
  int64_t lineLength = packer.lineBytes() / sizeof(Element);
  std::vector<Element> out(packer.lineCount() * lineLength, -1);
  for (int64_t line = 0; line < packer.lineCount(); line += linesAtOnce)
    packer.pack(line, std::min(line + linesAtOnce, packer.lineCount()),
                reinterpret_cast<char *>(&out[line * lineLength]));
  return out;
}

/// The definition of a packing of three axes, one element at a time.
static std::vector<int16_t> packedPlainly(const std::vector<int16_t> &source,
                                          const PanelFormat &format) {
  auto [offset, shape, strides, width, group, transform] = format;
  std::vector<int16_t> out;
  for (int64_t panel = 0; panel < shape[2]; panel += width)
    for (int64_t matrix = 0; matrix < shape[0]; ++matrix)
      for (int64_t first = 0; first < shape[1]; first += group)
        for (int64_t column = panel; column < panel + width; ++column)
          for (int64_t row = first; row < first + group; ++row)
            out.push_back(row < shape[1] && column < shape[2]
                              ? source[offset + matrix * strides[0] +
                                       row * strides[1] + column * strides[2]]
                              : int16_t{0});
  return out;
}

TEST_CASE("Any range of lines is packed as the whole is") {
  int64_t rows = GENERATE(0, 1, 8, 70), columns = GENERATE(1, 16, 37),
          group = GENERATE(1, 2, 4), linesAtOnce = GENERATE(1, 25, 1000);
  std::vector<int16_t> source(2 * rows * columns + 1);
  std::iota(source.begin(), source.end(), 1);
  const int64_t shape[] = {2, rows, columns},
                byRows[] = {rows * columns, columns, 1},
                byColumns[] = {rows * columns, 1, rows},
                interleaved[] = {1, 2, 2 * rows};
  for (const int64_t *strides : {byRows, byColumns, interleaved}) {
    PanelFormat format{.offset = 1,
                       .shape = shape,
                       .strides = {strides, 3},
                       .width = 8,
                       .group = group,
                       .transform = {}};
    CHECK(packed(source, format, linesAtOnce) == packedPlainly(source, format));
  }
}

TEST_CASE("A transform combines the matrices of a panel") {
  const int64_t shape[] = {2, 2, 1}, strides[] = {2, 1, 1};
  const double transform[] = {1, 0, 0.5, 0.5, 1, -1};
  PanelFormat format{.offset = 0,
                     .shape = shape,
                     .strides = strides,
                     .width = 2,
                     .group = 1,
                     .transform = transform};
  CHECK(packed<float>({1, 2, 5, 8}, format, GENERATE(1, 3, 6)) ==
        std::vector<float>{1, 0, 2, 0, 3, 0, 5, 0, -4, 0, -6, 0});
}

TEST_CASE("Zeros and the smallest normal float are not denormal") {
  using Limits = std::numeric_limits<float>;
  const float floats[] = {0, -0.0F, Limits::min(), Limits::denorm_min(),
                          -Limits::min() / 2};
  CHECK(countDenormals(
            {reinterpret_cast<const char *>(floats), sizeof floats}) == 2);
}
