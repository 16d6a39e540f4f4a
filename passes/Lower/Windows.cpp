// Ops that slide a window over the spatial axes: convolution and pooling.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

SmallVector<int64_t> boundedList(const Node &n, StringRef name, size_t count,
                                 int64_t least) {
  SmallVector<int64_t> values = n.list(name, count, least);
  for (int64_t value : values)
    if (value < least || value > maxDimension)
      invalid("its attribute '{0}' cannot hold {1}", name, value);
  return values;
}

Windows::Windows(const Node &n, ArrayRef<Size> sizes, ArrayRef<Size> window,
                 bool roundsUp)
    : window(window), strides(boundedList(n, "strides", window.size(), 1)),
      dilations(boundedList(n, "dilations", window.size(), 1)) {
  SmallVector<int64_t> pads = boundedList(n, "pads", 2 * window.size(), 0);
  StringRef mode = n.attribute("auto_pad") ? n.string("auto_pad") : "NOTSET";
  if (mode != "NOTSET" &&
      llvm::any_of(pads, [](int64_t pad) { return pad != 0; }))
    invalid("it has both auto_pad and pads");

  for (auto [k, size] : llvm::enumerate(sizes)) {
    Size reach = (window[k] - 1) * dilations[k] + 1;
    if (mode.starts_with("SAME")) {
      counts.push_back(ceilDiv(size, strides[k]));
      Size total = max((counts[k] - 1) * strides[k] + reach - size, 0);
      before.push_back(mode == "SAME_UPPER" ? floorDiv(total, 2)
                                            : ceilDiv(total, 2));
      after.push_back(total - before[k]);
      continue;
    }
    before.push_back(pads[k]);
    after.push_back(pads[k + window.size()]);
    // Rounding up adds a window that overhangs, if it starts within the input.
    Size padded = size + before[k] + after[k] + (roundsUp ? strides[k] - 1 : 0);
    n.b.require(reach, Relation::AtMost, padded,
                "its window of {0} is larger than its padded input of {1}");
    Size count = max(floorDiv(padded - reach, strides[k]) + 1, 0);
    counts.push_back(
        roundsUp ? min(count, ceilDiv(size + before[k], strides[k])) : count);
  }
}

int64_t checkedGroups(Node &n) {
  Expr x = n[0], w = n[1];
  expectRankAtLeast(x, 3);
  if (w.rank() != x.rank())
    invalid("its input has rank {0}, and its filter {1}", x.rank(), w.rank());
  int64_t groups = n.count("group");
  n.b.require(floorDiv(w.dim(0), groups) * groups, Relation::Equal, w.dim(0),
              "its {1} filters do not divide into its groups");
  ArrayRef<Size> window = w.shape().drop_front(2);
  if (n.attribute("kernel_shape"))
    for (auto [declared, size] :
         llvm::zip(n.list("kernel_shape", window.size(), 0), window))
      n.b.require(declared, Relation::Equal, size,
                  "its kernel_shape says {0}, and its filter has {1}");
  return groups;
}

Expr withBias(Node &n, Expr y) {
  if (!n[2])
    return y;
  n.b.require(product(n[2].shape()), Relation::Equal, y.dim(1),
              "it has {0} biases for {1} filters");
  return y + alongChannels(n[2].reshape(y.dim(1)), y.rank());
}

static Results lowerConv(Node &n) {
  Expr x = n[0], w = n[1];
  int64_t groups = checkedGroups(n);
  n.b.require(x.dim(1), Relation::Equal, w.dim(1) * groups,
              "its input has {0} channels, and its filter expects {1}");
  Shape grouped{groups, floorDiv(w.dim(0), groups)};
  llvm::append_range(grouped, w.shape().drop_front());
  Windows windows(n, x.shape().drop_front(2), w.shape().drop_front(2));
  return withBias(n, n.b.make<graph::ConvOp>(
                         windows.resultType(x, w.dim(0)), x, w.reshape(grouped),
                         windows.strides, windows.dilations, windows.before));
}

static Windows poolWindows(Node &n) {
  expectRankAtLeast(n[0], 3);
  if (!n.attribute("kernel_shape"))
    invalid("it lacks the attribute 'kernel_shape'");
  Shape window(ArrayRef(boundedList(n, "kernel_shape", n[0].rank() - 2, 1)));
  return {n, n[0].shape().drop_front(2), window, n.integer("ceil_mode") != 0};
}

static Expr pool(Node &n, Expr x, const Windows &w, Combiner combiner) {
  return n.b.make<graph::PoolOp>(w.resultType(x, x.dim(1)), x, combiner,
                                 w.window, w.strides, w.dilations, w.before);
}

/// The flat index of the first tap of each window that has its maximum.
static Expr findMaxima(Node &n, const Windows &w, Expr maxima) {
  Expr x = n[0];
  Shape sizes(x.shape().drop_front(2));
  return n.b.map(maxima.shape(), [&](Indices i) {
    Size area = product(sizes);
    Shape strides = rowMajorStrides(sizes);
    Expr first = n.b.fold(Combiner::Min, w.window, [&](Indices tap) {
      SmallVector<Expr> at(i);
      Expr inside = n.b.filled(n.b.getI1Type(), Size(1)), flat = n.b.index(0);
      for (auto [k, position] : llvm::enumerate(llvm::drop_begin(at, 2))) {
        position =
            position * w.strides[k] + tap[k] * w.dilations[k] - w.before[k];
        inside = inside & (position >= 0) & (position < sizes[k]);
        flat = flat + position * strides[k];
      }
      Expr element = x.read(at, inside);
      return select(inside & (equal(element, maxima.read(i)) | isNaN(element)),
                    flat, area);
    });
    Expr place = n.integer("storage_order") ? n.b.index(0) : first;
    for (size_t k = 0; n.integer("storage_order") && k < sizes.size(); ++k)
      place = place + first / strides[k] % sizes[k] *
                          product(ArrayRef(sizes).take_front(k));
    return (i[0] * x.dim(1) + i[1]) * area + place;
  });
}

static Results lowerMaxPool(Node &n) {
  Windows w = poolWindows(n);
  Expr maxima = pool(n, n[0], w, Combiner::Max);
  return {maxima, n.wants(1) ? findMaxima(n, w, maxima) : Expr()};
}

/// The p-norm, from a function that sums.
static Expr norm(Node &n, function_ref<Expr(Expr)> sum) {
  auto p = static_cast<double>(n.count("p"));
  Expr x = abs(n[0]);
  return p == 1   ? sum(x)
         : p == 2 ? sqrt(sum(x * x))
                  : pow(sum(pow(x, p)), 1 / p);
}

static Results lowerLpPool(Node &n) {
  Windows w = poolWindows(n);
  return norm(n, [&](Expr x) { return pool(n, x, w, Combiner::Sum); });
}

static Results lowerGlobalLpPool(Node &n) {
  expectRankAtLeast(n[0], 2);
  return norm(n, [](Expr x) {
    return x.reduce(Combiner::Sum, axesBetween(2, x.rank()));
  });
}

/// Padding may count towards the divisor, but an overhang never does.
static Results lowerAveragePool(Node &n) {
  Windows w = poolWindows(n);
  Expr sums = pool(n, n[0], w, Combiner::Sum);
  bool countsPads = n.integer("count_include_pad") != 0;
  Expr divisor = n.number(sums.elementType(), 1.0);
  for (auto [k, size] : llvm::enumerate(n[0].shape().drop_front(2))) {
    int64_t step = w.dilations[k];
    Size end = countsPads ? size + w.after[k] : size;
    Expr counts = n.number(sums.elementType(), w.window[k]);
    if ((!countsPads && w.before[k] != 0) ||
        !provedAtMost((w.counts[k] - 1) * w.strides[k] +
                          (w.window[k] - 1) * step + 1 - w.before[k],
                      end)) {
      Expr starts = n.b.iota(w.counts[k]) * w.strides[k] - w.before[k];
      auto tapsBelow = [&, k = k](const Size &limit) {
        return min((max(limit - starts, 0) + (step - 1)) / step, w.window[k]);
      };
      counts = (countsPads ? tapsBelow(end) : tapsBelow(end) - tapsBelow(0))
                   .cast(sums.elementType());
    }
    divisor = divisor.unsqueeze(divisor.rank()) * counts;
  }
  return sums / divisor;
}

#define WINDOW_ATTRIBUTES                                                      \
  "auto_pad=SAME_LOWER|SAME_UPPER|VALID dilations kernel_shape pads strides "

static constexpr Rule windowRules[] = {
    {"AveragePool", WINDOW_ATTRIBUTES "ceil_mode count_include_pad",
     lowerAveragePool},
    {"Conv", WINDOW_ATTRIBUTES "group", lowerConv},
    {"ConvTranspose", WINDOW_ATTRIBUTES "group output_padding output_shape",
     lowerConvTranspose,
     "Plain, and slow, if an axis has both a stride and a dilation"},
    {"GlobalLpPool", "p", lowerGlobalLpPool},
    {"LpPool", WINDOW_ATTRIBUTES "ceil_mode p", lowerLpPool},
    {"MaxPool", WINDOW_ATTRIBUTES "ceil_mode storage_order", lowerMaxPool},
};
constexpr Family windowOps{"", Family::Computes, windowRules};

#undef WINDOW_ATTRIBUTES

} // namespace onnxc::lower
