#include "tools/onnxc/Probes.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace onnxc::cli {

/// Times chains of multiply-adds, enough of them to hide their latency.
template <int lanes>
[[gnu::always_inline]] static inline double gigaflopsOfChains() {
  using Vector [[gnu::vector_size(lanes * sizeof(float))]] = float;
  constexpr int chains = 12, steps = 200'000;
  auto start = std::chrono::steady_clock::now();
  Vector sums[chains] = {};
#pragma unroll
  for (int chain = 0; chain < chains; ++chain)
    sums[chain] += static_cast<float>(chain + 3);
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (Vector &sum : sums)
      sum = sum * 0.75F + 0.25F;
  }
#pragma unroll
  for (Vector &sum : sums) [[maybe_unused]]
    volatile Vector kept = sum;
  std::chrono::duration<double, std::nano> taken =
      std::chrono::steady_clock::now() - start;
  return 2.0 * lanes * chains * steps / taken.count();
}

[[gnu::target("avx512f")]] static double peakWith512Bits() {
  return gigaflopsOfChains<16>();
}
[[gnu::target("avx2,fma")]] static double peakWith256Bits() {
  return gigaflopsOfChains<8>();
}

double measurePeak() {
  double peak = 0;
  for (int attempt = 0; attempt < 20; ++attempt)
    peak = std::max(peak, __builtin_cpu_supports("avx512f") ? peakWith512Bits()
                          : __builtin_cpu_supports("avx2")
                              ? peakWith256Bits()
                              : gigaflopsOfChains<4>());
  return peak;
}

double measureCopyRate() {
  constexpr size_t bytes = 32 << 20;
  std::vector<char> from(bytes, 1), to(bytes);
  double rate = 0;
  for (int attempt = 0; attempt < 4; ++attempt) {
    auto start = std::chrono::steady_clock::now();
    std::ranges::copy(from, to.begin());
    asm volatile("" : : "r"(to.data()) : "memory"); // Keeps the copy.
    std::chrono::duration<double, std::nano> taken =
        std::chrono::steady_clock::now() - start;
    rate = std::max(rate, 2.0 * bytes / taken.count());
  }
  return rate;
}

} // namespace onnxc::cli
