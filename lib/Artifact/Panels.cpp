// These loops touch every weight, so this file is optimized in every build.

#include "lib/Artifact/Panels.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace onnxc {

constexpr int64_t widestElement = 8;

PanelPacker::PanelPacker(const char *elements, int64_t elementBytes,
                         const PanelFormat &format)
    : source(elements + format.offset * elementBytes),
      elementBytes(elementBytes), group(format.group),
      transform(format.transform) {
  for (auto [size, stride] : llvm::zip(format.shape, format.strides))
    batch.push_back({size, stride * elementBytes});
  columns = {batch.pop_back_val(), format.width};
  if (!batch.empty())
    rows = batch.pop_back_val();

  // A group that is contiguous in the source moves as one wider element.
  int64_t groupBytes = group * elementBytes;
  if (rows.stride == elementBytes && rows.size % group == 0 &&
      groupBytes <= widestElement && llvm::isPowerOf2_64(groupBytes) &&
      transform.empty()) {
    rows = {rows.size / group, groupBytes};
    this->elementBytes = groupBytes;
    group = 1;
  }
}

int64_t PanelPacker::panelCount() const {
  return llvm::divideCeilSigned(columns.size, columns.perPanel);
}

int64_t PanelPacker::matrixCount() const {
  int64_t count = 1;
  for (const Axis &axis : batch)
    count *= axis.size;
  return count;
}

int64_t PanelPacker::linesPerMatrix() const {
  return llvm::divideCeilSigned(rows.size, group);
}

int64_t PanelPacker::linesPerPanel() const {
  int64_t matrices = matrixCount();
  if (!transform.empty() && matrices > 0)
    matrices = std::ssize(transform) / matrices;
  return matrices * linesPerMatrix();
}

const char *PanelPacker::matrixStart(int64_t matrix) const {
  const char *start = source;
  for (const Axis &axis : llvm::reverse(batch)) {
    start += matrix % axis.size * axis.stride;
    matrix /= axis.size;
  }
  return start;
}

//===--- Copying ----------------------------------------------------------===//

namespace {
/// A part of a matrix that is small enough for the first-level cache.
struct SourceTile {
  const char *start;
  int64_t rows, rowStride, columns, columnStride;
};
} // namespace

/// out[row / group][column][row % group] = tile[row][column]
template <int64_t elementBytes>
static void copyTile(SourceTile tile, int64_t group, int64_t lineBytes,
                     char *out) {
  if (group == 1 && tile.columnStride == elementBytes) {
    for (int64_t row = 0; row < tile.rows; ++row)
      std::memcpy(out + row * lineBytes, tile.start + row * tile.rowStride,
                  tile.columns * elementBytes);
    return;
  }
  for (int64_t column = 0; column < tile.columns; ++column)
    for (int64_t member = 0; member < group; ++member) {
      const char *from = tile.start + column * tile.columnStride;
      char *to = out + (column * group + member) * elementBytes;
      for (int64_t row = member; row < tile.rows; row += group, to += lineBytes)
        std::memcpy(to, from + row * tile.rowStride, elementBytes);
    }
}

void PanelPacker::copyLines(int64_t panel, Range lines, char *out) const {
  constexpr int64_t tileLines = 64;
  constexpr std::array copiers{copyTile<1>, copyTile<2>, copyTile<4>,
                               copyTile<widestElement>};
  int64_t perMatrix = linesPerMatrix(), column = panel * columns.perPanel;
  for (int64_t line = lines.begin; line < lines.end;) {
    int64_t row = line % perMatrix * group,
            count = std::min(
                {lines.end - line, perMatrix - line % perMatrix, tileLines});
    SourceTile tile{.start = matrixStart(line / perMatrix) + row * rows.stride +
                             column * columns.stride,
                    .rows = std::min(count * group, rows.size - row),
                    .rowStride = rows.stride,
                    .columns =
                        std::min(columns.perPanel, columns.size - column),
                    .columnStride = columns.stride};
    if (tile.rows < count * group || tile.columns < columns.perPanel)
      std::memset(out, 0, count * lineBytes());
    copiers[llvm::Log2_64(elementBytes)](tile, group, lineBytes(), out);
    line += count;
    out += count * lineBytes();
  }
}

/// Reads the source in the order in which it lies. If rows are contiguous, that
/// is a few lines of every panel at a time.
void PanelPacker::copyPanels(Range panels, Range lines, char *out) const {
  constexpr int64_t fewLines = 16;
  int64_t perPanel = lines.end - lines.begin,
          step = columns.stride == elementBytes ? fewLines : perPanel;
  for (int64_t line = lines.begin; line < lines.end; line += step)
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      int64_t position = (panel - panels.begin) * perPanel + line - lines.begin;
      copyLines(panel, {line, std::min(line + step, lines.end)},
                out + position * lineBytes());
    }
}

//===--- Transforming -----------------------------------------------------===//

/// out[i] = sum over m of factors[m] * matrices[m * stride + i], in doubles
static void combine(llvm::ArrayRef<double> factors, const float *matrices,
                    int64_t stride, int64_t length, char *out) {
  constexpr int64_t blockLength = 256;
  for (int64_t first = 0; first < length; first += blockLength) {
    int64_t count = std::min(blockLength, length - first);
    std::array<double, blockLength> sums{};
    const float *elements = matrices + first;
    for (double factor : factors) {
      if (factor != 0)
        for (int64_t i = 0; i < count; ++i)
          sums[i] += factor * elements[i];
      elements += stride;
    }
    for (int64_t i = 0; i < count; ++i) {
      auto rounded = static_cast<float>(sums[i]);
      std::memcpy(out + (first + i) * sizeof(float), &rounded, sizeof(float));
    }
  }
}

void PanelPacker::transformLines(int64_t panel, Range lines, char *out) const {
  int64_t matrices = matrixCount(), perMatrix = linesPerMatrix(),
          lineLength = columns.perPanel * group;
  std::vector<float> plain(matrices * perMatrix * lineLength);
  copyLines(panel, {0, matrices * perMatrix},
            reinterpret_cast<char *>(plain.data()));
  for (int64_t line = lines.begin; line < lines.end;) {
    int64_t count = std::min(lines.end - line, perMatrix - line % perMatrix);
    combine(transform.slice(line / perMatrix * matrices, matrices),
            &plain[line % perMatrix * lineLength], perMatrix * lineLength,
            count * lineLength, out);
    line += count;
    out += count * lineBytes();
  }
}

void PanelPacker::pack(int64_t begin, int64_t end, char *out) const {
  int64_t perPanel = linesPerPanel();
  while (begin < end) {
    // A part of one panel, or as many whole panels as there are.
    int64_t panel = begin / perPanel, first = begin % perPanel, panels = 1;
    Range lines{first, std::min(perPanel, first + end - begin)};
    if (!transform.empty()) {
      transformLines(panel, lines, out);
    } else {
      if (first == 0)
        panels = std::max<int64_t>((end - begin) / perPanel, 1);
      copyPanels({panel, panel + panels}, lines, out);
    }
    int64_t count = panels * (lines.end - lines.begin);
    begin += count;
    out += count * lineBytes();
  }
}

uint64_t countDenormals(llvm::ArrayRef<char> floats) {
  constexpr uint32_t smallestNormal = 1 << 23;
  constexpr size_t blockBytes = 1 << 20; // Narrow counters vectorize better.
  uint64_t total = 0;
  while (!floats.empty()) {
    llvm::ArrayRef<char> block = floats.take_front(blockBytes);
    uint32_t count = 0;
    for (size_t at = 0; at < block.size(); at += sizeof(float)) {
      uint32_t magnitude =
          llvm::support::endian::read32le(block.data() + at) & INT32_MAX;
      count += magnitude > 0 && magnitude < smallestNormal;
    }
    total += count;
    floats = floats.drop_front(block.size());
  }
  return total;
}

} // namespace onnxc
