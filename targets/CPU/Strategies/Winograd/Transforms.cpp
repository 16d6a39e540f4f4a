#include "targets/CPU/Strategies/Winograd/Transforms.h"

namespace onnxc::cpu::winograd {

// F(2, 3) has the points 0, 1, -1 and infinity. F(4, 3) has 0, +-near, +-far
// and infinity: these two round several times better than the usual 1 and 2.
constexpr double nearPoint = 0.625, farPoint = 1.5;
constexpr double nearSquare = nearPoint * nearPoint,
                 farSquare = farPoint * farPoint;

Samples evaluateInput(const Samples &d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  auto end = [&](size_t first) {
    return d[first].fma(
        nearSquare * farSquare,
        d[first + 2].fma(-nearSquare - farSquare, d[first + 4]));
  };
  Samples values{end(0)};
  for (auto [point, other] :
       {std::pair(nearPoint, farSquare), {farPoint, nearSquare}}) {
    Formula even = d[2].fma(-other, d[4]), odd = d[1].fma(-other, d[3]);
    values.append({odd.fma(point, even), odd.fma(-point, even)});
  }
  values.push_back(end(1));
  return values;
}

Samples interpolate(const Samples &p) {
  if (p.size() == 4)
    return {p[0] + p[1] + p[2], p[1] - p[2] + p[3]};
  Formula nearEven = p[1] + p[2], nearOdd = p[1] - p[2], farEven = p[3] + p[4],
          farOdd = p[3] - p[4];
  return {p[0] + nearEven + farEven, nearOdd.fma(nearPoint, farOdd * farPoint),
          nearEven.fma(nearSquare, farEven * farSquare),
          nearOdd.fma(nearSquare * nearPoint,
                      farOdd.fma(farSquare * farPoint, p[5]))};
}

SmallVector<std::array<double, 3>> filterWeights(int64_t m) {
  auto at = [](double point, double divisor) {
    return std::array{1 / divisor, point / divisor, point * point / divisor};
  };
  if (m == 2)
    return {at(0, 1), at(1, 2), at(-1, 2), {0, 0, 1}};
  double nearDivisor = 2 * nearSquare * (nearSquare - farSquare),
         farDivisor = 2 * farSquare * (farSquare - nearSquare);
  return {at(0, nearSquare * farSquare), at(nearPoint, nearDivisor),
          at(-nearPoint, nearDivisor),   at(farPoint, farDivisor),
          at(-farPoint, farDivisor),     {0, 0, 1}};
}

Samples recoverTaps(const Samples &p) {
  auto weights = filterWeights(std::ssize(p) - 2);
  return {p[0] * (1 / weights[0][0]), (p[1] - p[2]) * (0.5 / weights[1][1]),
          p.back()};
}

void transformPatch(int64_t rows, int64_t side,
                    Samples (*transform)(const Samples &),
                    function_ref<Formula(int64_t y, int64_t x)> read,
                    function_ref<void(int64_t y, const Samples &)> write) {
  SmallVector<Samples> columns;
  for (int64_t x = 0; x < side; ++x) {
    Samples column = llvm::map_to_vector<6>(
        llvm::seq(rows), [&](int64_t y) { return read(y, x); });
    columns.push_back(rows > 1 ? transform(column) : column);
  }
  for (int64_t y = 0; y < std::ssize(columns.front()); ++y)
    write(y, transform(llvm::map_to_vector<6>(
                 columns, [&](const Samples &column) { return column[y]; })));
}

} // namespace onnxc::cpu::winograd
