#include "lib/Artifact/Packing.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"
#include "llvm/Support/xxhash.h"

namespace onnxc {

/// Multiplies the matrix by a panel of floats, which has so many rows.
static void writeTransformed(ArrayRef<double> matrix, ArrayRef<float> panel,
                             size_t rows, raw_ostream &os) {
  size_t length = panel.size() / rows;
  std::vector<double> sums;
  for (; !matrix.empty(); matrix = matrix.drop_front(rows)) {
    sums.assign(length, 0);
    for (size_t row = 0; row < rows; ++row)
      if (double factor = matrix[row]; factor != 0)
        for (size_t i = 0; i < length; ++i)
          sums[i] += factor * panel[row * length + i];
    std::vector<float> rounded(sums.begin(), sums.end());
    os.write(reinterpret_cast<const char *>(rounded.data()),
             length * sizeof(float));
  }
}

template <typename Element>
static void writePanels(ArrayRef<char> source, plan::PackingAttr packing,
                        raw_ostream &os) {
  ArrayRef<int64_t> shape = packing.getShape(), strides = packing.getStrides();
  int64_t width = packing.getWidth();

  // Where each row of a panel starts in the source.
  std::vector<int64_t> rows{packing.getOffset()};
  for (auto [size, stride] : llvm::zip(shape.drop_back(), strides)) {
    std::vector<int64_t> finer;
    for (int64_t row : rows)
      for (int64_t i = 0; i < size; ++i)
        finer.push_back(row + i * stride);
    rows = std::move(finer);
  }

  size_t group = packing.getGroup(),
         depth = shape.size() > 1 ? std::max<int64_t>(shape.end()[-2], 1) : 1,
         padded = llvm::alignTo(depth, group);
  std::vector<Element> panel;
  for (int64_t first = 0; first < shape.back(); first += width) {
    panel.assign(rows.size() / depth * padded * width, 0);
    int64_t count = std::min(width, shape.back() - first);
    for (auto [index, row] : llvm::enumerate(rows)) {
      size_t line = index / depth * padded + index % depth;
      Element *to = &panel[(line - line % group) * width + line % group];
      for (int64_t n = 0; n < count; ++n)
        std::memcpy(
            to + n * group,
            &source[(row + (first + n) * strides.back()) * sizeof(Element)],
            sizeof(Element));
    }
    if constexpr (std::is_same_v<Element, float>)
      if (packing.getTransform()) {
        writeTransformed(packing.getTransform(), panel,
                         rows.size() / shape.drop_back().back(), os);
        continue;
      }
    os.write(reinterpret_cast<const char *>(panel.data()),
             panel.size() * sizeof(Element));
  }
}

void writeWeights(const Summary &summary, raw_ostream &os) {
  uint64_t start = os.tell();
  for (const Summary::Weight &weight : summary.weights) {
    os.write_zeros(start + weight.offset - os.tell());
    OwnedBytes bytes = constantBytes(weight.value);
    if (!weight.packing) {
      os.write(bytes.data.data(), bytes.data.size());
      continue;
    }
    constexpr std::array byWidth{writePanels<uint8_t>, writePanels<uint16_t>,
                                 writePanels<float>, writePanels<uint64_t>};
    byWidth[llvm::Log2_32(byteWidth(weight.value.getElementType()))](
        bytes.data, weight.packing, os);
  }
  os.write_zeros(start + summary.weightBytes - os.tell());
}

uint64_t identifyWeights(const Summary &summary) {
  std::string outline;
  llvm::raw_string_ostream os(outline);
  for (const Summary::Weight &weight : summary.weights) {
    OwnedBytes owned = constantBytes(weight.value);
    ArrayRef<char> bytes = owned.data;
    os << weight.offset << ' ' << weight.packing
       << llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())) << '\n';
  }
  return llvm::xxh3_64bits(outline);
}

} // namespace onnxc
